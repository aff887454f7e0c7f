package snapshot

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// merger lays what the upgrade destroyed over a live object, and notes the paths by verdict. It changes neither input.
type merger struct {
	evidence
	keepDefaults bool
	paths        map[verdict][]string
	mended       mending
}

// merge leaves finalizers and owner references as they are live: an old one could wedge or delete the object.
func (m *merger) merge(before, live *unstructured.Unstructured, s shape) *unstructured.Unstructured {
	m.paths = map[verdict][]string{}
	content := func(object *unstructured.Unstructured) map[string]any {
		fields := maps.Clone(object.Object)
		delete(fields, "metadata")
		return fields
	}
	merged := m.fields(nil, content(before), content(live), s)
	metadata := maps.Clone(mapAt(live.Object, "metadata"))
	for _, name := range []string{"labels", "annotations"} {
		path := fieldpath.MakePathOrDie("metadata", name)
		if values := m.fields(path, mapAt(mapAt(before.Object, "metadata"), name), mapAt(metadata, name), nil); len(values) > 0 {
			metadata[name] = values
		}
	}
	merged["metadata"] = metadata
	return &unstructured.Unstructured{Object: merged}
}

func (m *merger) value(path fieldpath.Path, before, live any, s shape) any {
	if reflect.DeepEqual(before, live) {
		return live
	}
	beforeMap, wasMap := before.(map[string]any)
	liveMap, isMap := live.(map[string]any)
	if wasMap && isMap && (len(beforeMap) == 0 || len(path) == 1 || !m.atomic(path)) {
		return m.fields(path, beforeMap, liveMap, s)
	}
	beforeList, wasList := before.([]any)
	liveList, isList := live.([]any)
	if parts := m.parts(path); wasList && isList && len(parts) > 0 {
		return m.items(path, parts[0], beforeList, liveList, s.item())
	}

	who := m.changed(path)
	if s.explains(before, live) {
		who = byUpgrade
	}
	if m.restores(path, who) {
		return before
	}
	mended := m.unprune(path, before, live, s)
	if !reflect.DeepEqual(mended, live) {
		m.mended.paths = append(m.mended.paths, path)
		for _, editor := range m.owners(path) {
			m.mended.editors = append(m.mended.editors, claim{ManagedFieldsEntry: editor.ManagedFieldsEntry, fields: fieldpath.NewSet(path)})
		}
	}
	return mended
}

func (m *merger) fields(path fieldpath.Path, before, live map[string]any, s shape) map[string]any {
	merged := map[string]any{}
	for name, now := range live {
		at := step(path, fieldpath.FieldNameElement(name))
		inner, _ := s.field(name)
		if old, known := before[name]; known {
			merged[name] = m.value(at, old, now, inner)
		} else if m.keepDefaults || !m.unasked(at, inner.defaultsTo(now)) {
			merged[name] = now
		}
	}
	for name, old := range before {
		if _, present := live[name]; present {
			continue
		}
		at := step(path, fieldpath.FieldNameElement(name))
		if _, pruned := s.field(name); m.restores(at, m.lost(at, pruned)) {
			merged[name] = old
		}
	}
	return merged
}

// items merges a list whose items are owned one by one, and known by keys like those of the example.
func (m *merger) items(path fieldpath.Path, example fieldpath.PathElement, before, live []any, s shape) []any {
	merged := slices.Clone(live)
	positions := map[string]int{}
	for i, now := range live {
		positions[identify(now, example).String()] = i
	}
	var missing []int
	for i, old := range before {
		id := identify(old, example)
		if at, present := positions[id.String()]; present {
			merged[at] = m.value(step(path, id), old, live[at], s)
		} else if m.restores(step(path, id), m.lost(step(path, id), false)) {
			missing = append(missing, i)
		}
	}
	for _, i := range missing {
		merged = slices.Insert(merged, min(i, len(merged)), before[i])
	}
	return merged
}

func identify(item any, example fieldpath.PathElement) fieldpath.PathElement {
	fields, isMap := item.(map[string]any)
	if example.Key == nil || !isMap {
		return fieldpath.ValueElement(value.NewValueInterface(item))
	}
	var key []value.Field
	for _, field := range *example.Key {
		key = append(key, value.Field{Name: field.Name, Value: value.NewValueInterface(fields[field.Name])})
	}
	return fieldpath.KeyElement(key...)
}

// unprune puts pruned fields back into a value that someone has edited and that is owned as a whole.
func (m *merger) unprune(path fieldpath.Path, before, live any, s shape) any {
	switch live := live.(type) {
	case map[string]any:
		merged := maps.Clone(live)
		before, _ := before.(map[string]any)
		for name, old := range before {
			at := step(path, fieldpath.FieldNameElement(name))
			inner, pruned := s.field(name)
			if now, present := live[name]; present {
				merged[name] = m.unprune(at, old, now, inner)
			} else if pruned && m.restores(at, byUpgrade) {
				merged[name] = old
			}
		}
		return merged
	case []any:
		before, _ := before.([]any)
		return m.unpruneItems(step(path, fieldpath.IndexElement(0)), before, live, s.item())
	}
	return live
}

// unpruneItems knows an item again by its remaining content, or else by a name that it alone has.
func (m *merger) unpruneItems(path fieldpath.Path, before, live []any, s shape) []any {
	merged, claimed := slices.Clone(live), make([]bool, len(live))
	pair := func(old any, same func(now any) bool) bool {
		for i, now := range live {
			if !claimed[i] && same(now) {
				merged[i], claimed[i] = m.unprune(path, old, now, s), true
				return true
			}
		}
		return false
	}
	var edited []any
	for _, old := range before {
		if !pair(old, func(now any) bool { return s.explains(old, now) }) {
			edited = append(edited, old)
		}
	}
	for _, old := range edited {
		namesake := func(item any) bool { return nameOf(item) != "" && nameOf(item) == nameOf(old) }
		if len(filter(before, namesake)) == 1 && pair(old, namesake) {
			continue
		}
		if slices.Contains(claimed, false) && s.prunes(old) {
			m.note(path, undecided)
		}
	}
	return merged
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// restores notes the verdict, and reports whether the backup's value is to be written.
func (m *merger) restores(path fieldpath.Path, who verdict) bool {
	m.note(path, who)
	return who == byUpgrade
}

// note writes list items as [], because their keys are stored values.
func (m *merger) note(path fieldpath.Path, who verdict) {
	var text strings.Builder
	for _, element := range path {
		if element.FieldName == nil {
			text.WriteString("[]")
		} else {
			text.WriteString("." + *element.FieldName)
		}
	}
	m.paths[who] = append(m.paths[who], text.String()[1:])
}

func step(path fieldpath.Path, next fieldpath.PathElement) fieldpath.Path {
	return append(slices.Clip(path), next)
}

func mapAt(fields map[string]any, name string) map[string]any {
	inner, _ := fields[name].(map[string]any)
	return inner
}
