// Package shape combines and compares the schemas of custom resources. It does no I/O and links no CEL.
package shape

import (
	"cmp"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Schema is the schema of a CRD version, or of a field in it.
type Schema = apiextensionsv1.JSONSchemaProps

// Open returns the schema of a resource in which anything may be stored.
func Open() *Schema { return &Schema{Type: "object", XPreserveUnknownFields: new(true)} }

// Graft adds fields to dst until it prunes nothing that src keeps. The rules of dst stay as they are.
func Graft(dst, src *Schema) { graft(dst, src, true) }

// Covers reports whether dst keeps every value that src keeps.
func Covers(dst, src *Schema) bool {
	grafted := dst.DeepCopy()
	Graft(grafted, src)
	return reflect.DeepEqual(grafted, dst)
}

func graft(dst, src *Schema, root bool) {
	if src.Type != "object" && src.Type != "array" && !keepsUnknown(src) {
		return
	}
	if src.Type != "" && dst.Type != "" && src.Type != dst.Type {
		dst.XPreserveUnknownFields = new(true)
		return
	}
	switch {
	case itemsOf(dst) != nil:
		graftItems(dst, src)
	case dst.Type == "object" || len(dst.Properties) > 0:
		graftFields(dst, src, root)
	default:
		// Under a scalar's schema an object is emptied. The API server allows no int-or-string to keep unknown fields.
		if dst.XIntOrString {
			dst.XIntOrString, dst.AnyOf, dst.AllOf = false, nil, nil
		}
		dst.XPreserveUnknownFields = new(true)
	}
}

// graftItems allows for a list that keeps unknown fields, which it does for its items.
func graftItems(dst, src *Schema) {
	item := *cmp.Or(itemsOf(src), &Schema{})
	if keepsUnknown(src) && (!keepsUnknown(dst) || itemsOf(src) == nil) {
		item.XPreserveUnknownFields = new(true)
	}
	graft(itemsOf(dst), &item, false)
}

func graftFields(dst, src *Schema, root bool) {
	// undeclared is what src allows under a name that it does not list.
	undeclared := valuesOf(src)
	if undeclared == nil && (keepsUnknown(src) || src.XEmbeddedResource && !dst.XEmbeddedResource && !root) {
		undeclared = &Schema{XPreserveUnknownFields: new(true)}
	}
	for name, field := range dst.Properties {
		if isResourceField(name) && (root || dst.XEmbeddedResource) {
			continue
		}
		if theirs, declared := src.Properties[name]; declared && (!src.XEmbeddedResource || !isResourceField(name)) {
			graft(&field, &theirs, false)
		} else if undeclared != nil {
			graft(&field, undeclared, false)
		}
		dst.Properties[name] = field
	}
	for name, theirs := range src.Properties {
		_, declared := dst.Properties[name]
		switch {
		case declared || isResourceField(name) && (root || dst.XEmbeddedResource || src.XEmbeddedResource):
		case valuesOf(dst) != nil:
			graft(valuesOf(dst), &theirs, false)
		case !keepsUnknown(dst):
			if dst.Properties == nil {
				dst.Properties = map[string]Schema{}
			}
			dst.Properties[name] = *theirs.DeepCopy()
		}
	}
	switch {
	case undeclared != nil && valuesOf(dst) != nil:
		graft(valuesOf(dst), undeclared, false)
	case dst.AdditionalProperties == nil && (undeclared != nil || src.AdditionalProperties != nil):
		dst.XPreserveUnknownFields = new(true)
	}
}

// isResourceField reports whether the API server keeps the field of a resource whatever its schema says.
func isResourceField(name string) bool {
	return name == "apiVersion" || name == "kind" || name == "metadata"
}

func keepsUnknown(s *Schema) bool {
	return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields
}

func itemsOf(s *Schema) *Schema {
	if s.Items == nil {
		return nil
	}
	return s.Items.Schema
}

func valuesOf(s *Schema) *Schema {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}
