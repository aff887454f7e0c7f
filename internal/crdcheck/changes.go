package crdcheck

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"belay/internal/crd"
	"belay/internal/crd/shape"
)

const (
	anyItem = "[*]"
	anyKey  = "*"
	// maxShown bounds a keyword's value in the text of a change.
	maxShown = 200
)

// Change is one difference between two releases of a CRD, other than in its descriptions.
type Change struct {
	// Version is empty for a change of the CRD as a whole, and Path for one of a whole version.
	Version string `json:"version,omitempty"`
	Path    string `json:"path,omitempty"`
	Text    string `json:"text"`

	steps []string
	// oldDefault is set if the field had a default and now has another or none.
	oldDefault json.RawMessage
}

// String reads like "v1 spec.size: maximum changed from 5 to 9".
func (c Change) String() string {
	if where := strings.TrimSpace(c.Version + " " + c.Path); where != "" {
		return where + ": " + c.Text
	}
	return c.Text
}

// Changes lists what differs between two releases of a CRD. A nil before means that the CRD is new.
func Changes(before, after *crd.CRD) []Change {
	if before == nil {
		return []Change{{Text: "CRD added, serving " + strings.Join(crd.Served(after), ", ")}}
	}
	var changes []Change
	note := func(version, what, was, is string) {
		if was != is {
			changes = append(changes, Change{Version: version, Text: describe(what, was, is)})
		}
	}
	note("", "scope", string(before.Spec.Scope), string(after.Spec.Scope))
	note("", "kind", before.Spec.Names.Kind, after.Spec.Names.Kind)
	note("", "storage version", crd.Storage(before), crd.Storage(after))
	note("", "conversion", converter(before), converter(after))
	for _, old := range before.Spec.Versions {
		if crd.Version(after, old.Name) == nil {
			changes = append(changes, Change{Version: old.Name, Text: "version removed"})
		}
	}
	for _, version := range after.Spec.Versions {
		old := crd.Version(before, version.Name)
		if old == nil {
			changes = append(changes, Change{Version: version.Name, Text: "version added"})
			continue
		}
		note(version.Name, "served", fmt.Sprint(old.Served), fmt.Sprint(version.Served))
		note(version.Name, "deprecated", fmt.Sprint(old.Deprecated), fmt.Sprint(version.Deprecated))
		note(version.Name, "subresources", asJSON(old.Subresources), asJSON(version.Subresources))
		for _, change := range schemaChanges(nil, crd.SchemaOf(before, version.Name), crd.SchemaOf(after, version.Name)) {
			change.Version = version.Name
			changes = append(changes, change)
		}
	}
	return changes
}

func converter(def *crd.CRD) string {
	switch config := crd.Webhook(def); {
	case config == nil:
		return "None"
	case config.Service != nil:
		return "the webhook of Service " + config.Service.Namespace + "/" + config.Service.Name
	default:
		return "a webhook at a URL"
	}
}

// schemaChanges is empty only if the two schemas treat every object alike.
func schemaChanges(steps []string, before, after *shape.Schema) []Change {
	path := strings.ReplaceAll(strings.Join(steps, "."), "."+anyItem, anyItem)
	switch {
	case before == nil:
		return []Change{{Path: path, Text: "field added"}}
	case after == nil:
		return []Change{{Path: path, Text: "field removed"}}
	}
	var changes []Change
	if was, is := ownKeywords(before), ownKeywords(after); !reflect.DeepEqual(was, is) {
		changes = keywordChanges(was, is, Change{Path: path, steps: steps})
	}
	was, is := children(before), children(after)
	for _, step := range keysOfBoth(was, is) {
		changes = append(changes, schemaChanges(slices.Concat(steps, []string{step}), was[step], is[step])...)
	}
	return changes
}

func keywordChanges(before, after shape.Schema, at Change) []Change {
	var was, is map[string]json.RawMessage
	// Both were just encoded, so they decode.
	_, _ = json.Unmarshal([]byte(asJSON(before)), &was), json.Unmarshal([]byte(asJSON(after)), &is)
	var changes []Change
	for _, keyword := range keysOfBoth(was, is) {
		if bytes.Equal(was[keyword], is[keyword]) {
			continue
		}
		change := at
		change.Text = describeKeyword(keyword, was[keyword], is[keyword])
		if keyword == "default" {
			change.oldDefault = was[keyword]
		}
		changes = append(changes, change)
	}
	return changes
}

// describeKeyword names only the entries that differ where a keyword is a set.
func describeKeyword(keyword string, before, after json.RawMessage) string {
	var was, is []json.RawMessage
	isSet := keyword == "required" || keyword == "x-kubernetes-validations" || keyword == "enum" && before != nil && after != nil
	if !isSet {
		return describe(keyword, string(before), string(after))
	}
	_, _ = json.Unmarshal(before, &was), json.Unmarshal(after, &is)
	var parts []string
	for verb, entries := range map[string][]string{"gains": missingFrom(was, is), "loses": missingFrom(is, was)} {
		if len(entries) > 0 {
			parts = append(parts, verb+" "+shorten(strings.Join(entries, ", ")))
		}
	}
	slices.Sort(parts)
	return keyword + " " + cmp.Or(strings.Join(parts, " and "), "reordered")
}

func missingFrom(list, candidates []json.RawMessage) (missing []string) {
	for _, candidate := range candidates {
		if !slices.ContainsFunc(list, func(entry json.RawMessage) bool { return bytes.Equal(entry, candidate) }) {
			missing = append(missing, string(candidate))
		}
	}
	return missing
}

func describe(what, was, is string) string {
	switch {
	case was == "":
		return what + " set to " + shorten(is)
	case is == "":
		return what + " removed, was " + shorten(was)
	default:
		return what + " changed from " + shorten(was) + " to " + shorten(is)
	}
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > maxShown {
		return string(runes[:maxShown]) + "…"
	}
	return text
}

// ownKeywords leaves out a schema's children and its prose.
func ownKeywords(s *shape.Schema) shape.Schema {
	own := *s
	own.Description, own.Title, own.Example, own.ExternalDocs, own.Properties, own.Items = "", "", nil, nil, nil, nil
	if own.AdditionalProperties != nil && own.AdditionalProperties.Schema != nil {
		own.AdditionalProperties = nil
	}
	return own
}

func children(s *shape.Schema) map[string]*shape.Schema {
	all := make(map[string]*shape.Schema, len(s.Properties))
	for name, field := range s.Properties {
		all[name] = &field
	}
	if s.Items != nil && s.Items.Schema != nil {
		all[anyItem] = s.Items.Schema
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		all[anyKey] = s.AdditionalProperties.Schema
	}
	return all
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// asJSON encodes part of a CRD, which was decoded from JSON and so cannot fail. Nothing gives no text.
func asJSON[T any](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimPrefix(strings.TrimSpace(text.String()), "null")
}
