package change

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// fieldPath leads from an object's root to a value.
type fieldPath []pathStep

// pathStep is a map's key, or a list's item with its live content.
type pathStep struct {
	name   string
	isItem bool
	live   map[string]any
}

func (p fieldPath) field(name string) fieldPath { return append(slices.Clip(p), pathStep{name: name}) }

func (p fieldPath) item(name string, live any) fieldPath {
	fields, _ := live.(map[string]any)
	return append(slices.Clip(p), pathStep{name, true, fields})
}

func (p fieldPath) last() string {
	if len(p) == 0 || p[len(p)-1].isItem {
		return ""
	}
	return p[len(p)-1].name
}

func (p fieldPath) inList() bool {
	return slices.ContainsFunc(p, func(step pathStep) bool { return step.isItem })
}

func (p fieldPath) String() string {
	var text strings.Builder
	for _, step := range p {
		if step.isItem {
			text.WriteString("[" + step.name + "]")
		} else {
			text.WriteString("." + step.name)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// fieldSet is the tree in which managedFields lists what one manager set.
type fieldSet map[string]fieldSet

type claim struct {
	manager string
	applied bool
	fields  fieldSet
}

// ownership says who set which field of a live object.
type ownership struct {
	own    string
	claims []claim
}

func ownershipOf(live *unstructured.Unstructured, own string) ownership {
	owners := ownership{own: own}
	for _, entry := range live.GetManagedFields() {
		c := claim{manager: entry.Manager, applied: entry.Operation == metav1.ManagedFieldsOperationApply}
		if entry.FieldsV1 != nil && entry.Subresource != "status" && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &c.fields) == nil {
			owners.claims = append(owners.claims, c)
		}
	}
	return owners
}

// others returns the managers of a field, or of any part of it, besides the release's own.
func (o ownership) others(at fieldPath) []string {
	var managers []string
	for _, c := range o.claims {
		if c.manager != o.own && c.manager != "before-first-apply" && c.fields.covers(at) && !slices.Contains(managers, c.manager) {
			managers = append(managers, c.manager)
		}
	}
	return managers
}

// onlyInstallers reports whether the managers are all kubectl apply, which writes plain manifests for their release.
func onlyInstallers(managers []string) bool {
	return !slices.ContainsFunc(managers, func(manager string) bool { return manager != "kubectl" && manager != "kubectl-client-side-apply" })
}

// appliedAlone reports whether leaving a field out of a server-side apply would remove it.
func (o ownership) appliedAlone(at fieldPath) bool {
	holders := slices.DeleteFunc(slices.Clone(o.claims), func(c claim) bool { return !c.fields.covers(at) })
	return len(holders) == 1 && holders[0].manager == o.own && holders[0].applied
}

func (s fieldSet) covers(at fieldPath) bool {
	if len(s) == 0 {
		return false
	}
	for i, step := range at {
		next, found := s.child(step)
		if !found {
			return false
		}
		// A leaf above the field is an atomic value that holds it. An item that is a leaf claims only to exist.
		if s = next; len(s) == 0 {
			return !step.isItem || i == len(at)-1
		}
	}
	return true
}

func (s fieldSet) child(step pathStep) (fieldSet, bool) {
	if !step.isItem {
		child, found := s["f:"+step.name]
		return child, found
	}
	for name, child := range s {
		var keys map[string]any
		if encoded, keyed := strings.CutPrefix(name, "k:"); keyed && json.Unmarshal([]byte(encoded), &keys) == nil && hasKeys(step.live, keys) {
			return child, true
		}
	}
	return nil, false
}

func hasKeys(item, keys map[string]any) bool {
	for key, value := range keys {
		if fmt.Sprint(item[key]) != fmt.Sprint(value) {
			return false
		}
	}
	return true
}
