package snapshot

import (
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// shape is what the upgrade's schemas say about one place in an object. An empty shape says nothing.
type shape []*apiextensionsv1.JSONSchemaProps

// shapeOf returns the schemas that objects of a version passed through. Behind a webhook, paths in other versions mean other things.
func shapeOf(target *apiextensionsv1.CustomResourceDefinition, version string) shape {
	converts := target.Spec.Conversion != nil && target.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
	var s shape
	for _, v := range target.Spec.Versions {
		if (v.Name == version || v.Storage && !converts) && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
			s = append(s, v.Schema.OpenAPIV3Schema)
		}
	}
	return s
}

// field descends into a map, and reports whether a schema has no place for the field.
func (s shape) field(name string) (inner shape, pruned bool) {
	for _, props := range s {
		property, declared := props.Properties[name]
		switch {
		case props.XEmbeddedResource && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name):
		case declared:
			inner = append(inner, &property)
		case props.AdditionalProperties != nil && props.AdditionalProperties.Schema != nil:
			inner = append(inner, props.AdditionalProperties.Schema)
		case props.AdditionalProperties == nil && (props.XPreserveUnknownFields == nil || !*props.XPreserveUnknownFields):
			pruned = true
		}
	}
	return inner, pruned
}

func (s shape) item() shape {
	var inner shape
	for _, props := range s {
		if props.Items != nil && props.Items.Schema != nil {
			item := *props.Items.Schema
			// A list that preserves unknown fields does so for its items.
			if props.XPreserveUnknownFields != nil {
				item.XPreserveUnknownFields = props.XPreserveUnknownFields
			}
			inner = append(inner, &item)
		}
	}
	return inner
}

func (s shape) defaultsTo(value any) bool {
	return slices.ContainsFunc(s, func(props *apiextensionsv1.JSONSchemaProps) bool {
		var fallback any
		return props.Default != nil && kjson.Unmarshal(props.Default.Raw, &fallback) == nil && reflect.DeepEqual(fallback, value)
	})
}

// explains reports whether pruning and defaulting alone could have turned one value into the other.
func (s shape) explains(before, live any) bool {
	switch before := before.(type) {
	case map[string]any:
		live, isMap := live.(map[string]any)
		for name, old := range before {
			inner, pruned := s.field(name)
			if now, present := live[name]; present && !inner.explains(old, now) || !present && !pruned {
				return false
			}
		}
		for name, now := range live {
			if _, known := before[name]; !known {
				if inner, _ := s.field(name); !inner.defaultsTo(now) {
					return false
				}
			}
		}
		return isMap
	case []any:
		live, isList := live.([]any)
		return isList && slices.EqualFunc(before, live, s.item().explains)
	}
	return before == live
}

// prunes reports whether any part of a value has no place in a schema.
func (s shape) prunes(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if inner, pruned := s.field(name); pruned || inner.prunes(field) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, s.item().prunes)
	}
	return false
}
