package change

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Drift is a field that someone other than the release has changed on the live object.
type Drift struct {
	Path string
	// Managers is empty if the field was removed.
	Managers []string
}

// RestoredEdit stands for the unknown author of an edit that a rollback wrote back.
const RestoredEdit = "an edit that a rollback restored"

// merger works out what an object should become: the live object with the change from base to target, and no other.
// Throughout, nil is an absent value.
type merger struct {
	owners ownership
	// liveWins keeps another manager's value even where base and target differ.
	liveWins bool
	// whole carries over the fields that only the live object has, and wholeInLists does so inside lists alone,
	// for kinds whose lists are replaced as one value.
	whole, wholeInLists bool
	// recalling turns the rule round, to recover what an upgrade overwrote: live counts only where base and target differ.
	recalling bool
	// rolledBack means that the release's own manager may have written back others' edits.
	rolledBack bool
	// installed means that kubectl may have written the base, and so owns what the server made of it too.
	installed bool

	kept, overwritten, reverted []Drift
}

// bags are the maps to which others add keys. Emptying one must not take their keys along.
var bags = []string{"annotations", "labels", "data", "binaryData"}

// identityKeys are the fields that can tell the items of a list apart, in order of preference.
var identityKeys = []string{"name", "mountPath", "containerPort", "port", "type", "key", "ip"}

func (m *merger) object(base, target, live *unstructured.Unstructured) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: m.mergeMaps(nil, declared(base), declared(target), declared(live))}
}

func (m *merger) merge(at fieldPath, base, target, live any) any {
	if liveMap, ok := live.(map[string]any); ok {
		baseMap, _ := base.(map[string]any)
		targetMap, ok := target.(map[string]any)
		if ok || target == nil && slices.Contains(bags, at.last()) {
			return m.mergeMaps(at, baseMap, targetMap, liveMap)
		}
	}
	if liveList, ok := live.([]any); ok {
		baseList, _ := base.([]any)
		targetList, _ := target.([]any)
		if key := identityKey(baseList, targetList, liveList); key != "" {
			if merged := m.mergeLists(at, key, baseList, targetList, liveList); len(merged) > 0 {
				return merged
			}
			return nil
		}
	}
	return m.choose(at, base, target, live)
}

func (m *merger) mergeMaps(at fieldPath, base, target, live map[string]any) map[string]any {
	merged := map[string]any{}
	if m.whole || m.wholeInLists && at.inList() {
		for key, value := range live {
			if base[key] == nil && target[key] == nil {
				merged[key] = value
			}
		}
	}
	put := func(key string) {
		if value := m.merge(at.field(key), base[key], target[key], live[key]); value != nil {
			merged[key] = value
		}
	}
	for key := range target {
		put(key)
	}
	for key := range base {
		if target[key] == nil {
			put(key)
		}
	}
	return merged
}

func (m *merger) mergeLists(at fieldPath, key string, base, target, live []any) []any {
	var merged []any
	find := func(list []any, item any) any {
		if i := slices.IndexFunc(list, func(other any) bool { return identity(other, key) == identity(item, key) }); i >= 0 {
			return list[i]
		}
		return nil
	}
	put := func(item any) {
		liveItem := find(live, item)
		if value := m.merge(at.item(identity(item, key), liveItem), find(base, item), find(target, item), liveItem); value != nil {
			merged = append(merged, value)
		}
	}
	for _, item := range target {
		put(item)
	}
	for position, item := range live {
		switch {
		case find(target, item) != nil:
		case find(base, item) != nil:
			put(item)
		case !m.recalling:
			// Order matters in some lists, such as a container's variables.
			merged = slices.Insert(merged, min(position, len(merged)), item)
		}
	}
	return merged
}

func (m *merger) choose(at fieldPath, base, target, live any) any {
	agreed, isCA := reflect.DeepEqual(base, target), at.last() == "caBundle"
	if reflect.DeepEqual(live, target) || m.recalling && (agreed || isCA) {
		return target
	}
	drift := Drift{Path: at.String()}
	if live != nil {
		drift.Managers = m.owners.others(at)
	}
	changed := !reflect.DeepEqual(live, base)
	if m.installed && changed && onlyInstallers(drift.Managers) && storedAs(at, base, live) {
		drift.Managers = nil
	}
	if m.rolledBack && len(drift.Managers) == 0 && changed && restorable(base, live) {
		drift.Managers = []string{RestoredEdit}
	}
	edited := len(drift.Managers) > 0 && changed
	switch {
	// An injected CA stays over a placeholder, and gives way to one that the manifest itself holds.
	case agreed, m.recalling, edited && m.liveWins && (!isCA || !isPEM(target)), isCA && isPEM(live) && !isPEM(target) && !isPEM(base):
		if edited {
			m.kept = append(m.kept, drift)
		}
		return live
	case edited:
		m.overwritten = append(m.overwritten, drift)
	case len(drift.Managers) > 0 && target != nil:
		m.reverted = append(m.reverted, drift)
	}
	return target
}

// restorable reports whether a live scalar differs from the declared one by more than the server's way of writing it.
func restorable(declared, live any) bool {
	switch declared.(type) {
	case string, bool, int64, float64:
		return live != nil && !sameQuantity(declared, live)
	}
	return false
}

func sameQuantity(declared, live any) bool {
	a, errA := resource.ParseQuantity(fmt.Sprint(declared))
	b, errB := resource.ParseQuantity(fmt.Sprint(live))
	return errA == nil && errB == nil && a.Cmp(b) == 0
}

// defaultedFields are those that the API server adds within lists, and within the parts of a pod or webhook that a release may drop.
var defaultedFields = []string{
	"apiGroup", "apiVersion", "defaultMode", "divisor", "failurePolicy", "failureThreshold", "imagePullPolicy", "matchPolicy", "path", "periodSeconds",
	"protocol", "reinvocationPolicy", "scheme", "scope", "successThreshold", "targetPort", "terminationMessagePath", "terminationMessagePolicy", "timeoutSeconds",
}

// storedAs reports whether live is the declared value but for added defaults, and the server's spelling of amounts.
func storedAs(at fieldPath, declared, live any) bool {
	switch declared := declared.(type) {
	case map[string]any:
		liveMap, same := live.(map[string]any)
		for key, value := range declared {
			same = same && storedAs(at.field(key), value, liveMap[key])
		}
		for key, value := range liveMap {
			fields, isMap := value.(map[string]any)
			same = same && (declared[key] != nil || isMap && len(fields) == 0 || slices.Contains(defaultedFields, key))
		}
		return same
	case []any:
		liveList, _ := live.([]any)
		return slices.EqualFunc(declared, liveList, func(item, liveItem any) bool { return storedAs(at, item, liveItem) })
	}
	isAmount := len(at) > 1 && slices.Contains([]string{"limits", "requests", "hard"}, at[len(at)-2].name)
	return declared == live || isAmount && sameQuantity(declared, live)
}

// identityKey returns the first key that every item has, and that is unique within each list.
func identityKey(lists ...[]any) string {
	at := slices.IndexFunc(identityKeys, func(key string) bool {
		for _, list := range lists {
			seen := map[string]bool{}
			for _, item := range list {
				id := identity(item, key)
				if id == "" || seen[id] {
					return false
				}
				seen[id] = true
			}
		}
		return len(slices.Concat(lists...)) > 0
	})
	if at < 0 {
		return ""
	}
	return identityKeys[at]
}

func identity(item any, key string) string {
	if fields, _ := item.(map[string]any); fields[key] != nil {
		return fmt.Sprint(fields[key])
	}
	return ""
}

func isPEM(value any) bool {
	text, _ := value.(string)
	plain, _ := base64.StdEncoding.DecodeString(text)
	block, _ := pem.Decode(plain)
	return block != nil
}
