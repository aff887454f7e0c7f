package crdcheck

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"belay/internal/crd/shape"
)

// formerDefault is a default that the target changes or removes. Defaults are filled in on reading, so no read shows
// whether an object stores the value or would follow the change. A value that a manager owns was written, and stays.
type formerDefault struct {
	path  string
	steps []string
	value any
}

func formerDefaults(before, after *shape.Schema) (formers []formerDefault) {
	for _, change := range schemaChanges(nil, before, after) {
		former := formerDefault{path: change.Path, steps: change.steps}
		if change.oldDefault != nil && kjson.Unmarshal(change.oldDefault, &former.value) == nil {
			formers = append(formers, former)
		}
	}
	return formers
}

func (f formerDefault) reliedOn(object *unstructured.Unstructured) bool {
	var owned []map[string]any
	for _, entry := range managers(object) {
		if fields, recorded := entry["fieldsV1"].(map[string]any); recorded {
			owned = append(owned, fields)
		}
	}
	return f.unowned(object.Object, owned, f.steps)
}

// unowned walks the value and the managers' field sets side by side.
func (f formerDefault) unowned(value any, owned []map[string]any, steps []string) bool {
	if len(steps) == 0 {
		return len(owned) == 0 && reflect.DeepEqual(value, f.value)
	}
	switch container := value.(type) {
	case []any:
		if slices.ContainsFunc(owned, func(fields map[string]any) bool { return len(fields) == 0 }) {
			return false
		}
		items := below(owned, func(key string) bool { return strings.HasPrefix(key, "k:") })
		return slices.ContainsFunc(container, func(item any) bool { return f.unowned(item, items, steps[1:]) })
	case map[string]any:
		for name, field := range container {
			if (steps[0] == name || steps[0] == anyKey) && f.unowned(field, below(owned, func(key string) bool { return key == "f:"+name }), steps[1:]) {
				return true
			}
		}
	}
	return false
}

func below(sets []map[string]any, wanted func(key string) bool) (children []map[string]any) {
	for _, set := range sets {
		for key, child := range set {
			if fields, isSet := child.(map[string]any); isSet && wanted(key) {
				children = append(children, fields)
			}
		}
	}
	return children
}

// managers returns an object's managedFields without the copying and decoding of GetManagedFields.
func managers(object *unstructured.Unstructured) (entries []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	list, _ := value.([]any)
	for _, item := range list {
		if entry, isEntry := item.(map[string]any); isEntry {
			entries = append(entries, entry)
		}
	}
	return entries
}

func writtenThrough(object *unstructured.Unstructured, apiVersion string) bool {
	return slices.ContainsFunc(managers(object), func(entry map[string]any) bool { return entry["apiVersion"] == apiVersion })
}
