package report

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/crd"
	"belay/internal/crdcheck"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/redact"
)

const longestValue = 600

// CRDChange lists how one CRD's versions and schemas change.
type CRDChange struct {
	Name    string
	Changes []string
}

// ObjectChange is an object that the target adds, removes or changes.
type ObjectChange struct {
	Name, Verb string
	Fields     []FieldChange
}

// FieldChange has an empty side where the field is absent.
type FieldChange struct{ Path, Before, After string }

func crdChanges(plan *record.Plan) ([]CRDChange, error) {
	routes, err := crd.Transition{Before: plan.From.CRDs, Target: plan.To.CRDs}.Routes()
	var changed []CRDChange
	for _, route := range routes {
		entry := CRDChange{Name: route.To.Name}
		for _, difference := range crdcheck.Changes(route.From, route.To) {
			entry.Changes = append(entry.Changes, difference.String())
		}
		if len(entry.Changes) > 0 {
			changed = append(changed, entry)
		}
	}
	return changed, err
}

func objectChanges(plan *record.Plan) []ObjectChange {
	var secrets redact.Secrets
	plan.Conceal(&secrets)
	before, after := change.Index(plan.From.Objects), change.Index(plan.To.Objects)
	var changes []ObjectChange
	for _, id := range keysOf(before, after) {
		switch old, target := before[id], after[id]; {
		case old == nil:
			changes = append(changes, ObjectChange{Name: kube.RefOf(target).String(), Verb: "added"})
		case target == nil:
			changes = append(changes, ObjectChange{Name: kube.RefOf(old).String(), Verb: "no longer in the release"})
		default:
			if fields := fieldChanges(old, target, &secrets); len(fields) > 0 {
				changes = append(changes, ObjectChange{kube.RefOf(target).String(), "changed", fields})
			}
		}
	}
	return changes
}

func fieldChanges(old, target *unstructured.Unstructured, secrets *redact.Secrets) []FieldChange {
	before, after := change.Leaves(old), change.Leaves(target)
	var fields []FieldChange
	for _, path := range keysOf(before, after) {
		shown := func(value any) string {
			switch {
			case value == nil:
				return ""
			case target.GetKind() == "Secret" && !strings.HasPrefix(path, "metadata."), redact.Sensitive(path):
				return redact.Mask
			}
			return fmt.Sprintf("%.*s", longestValue, secrets.Text(fmt.Sprint(value)))
		}
		if !reflect.DeepEqual(before[path], after[path]) {
			fields = append(fields, FieldChange{secrets.Text(path), shown(before[path]), shown(after[path])})
		}
	}
	return fields
}

func keysOf[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}
