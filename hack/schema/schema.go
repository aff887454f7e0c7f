package main

import (
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"belay/internal/profile"
)

func profileSchema() (*jsonschema.Schema, error) {
	root := reflect.TypeFor[profile.Profile]()
	// Required keys are left to Validate, which knows when they are.
	reflector := jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, RequiredFromJSONSchemaTags: true, Mapper: scalar}
	if err := reflector.AddGoComments(root.PkgPath(), ".", jsonschema.WithFullComment()); err != nil {
		return nil, err
	}
	schema := reflector.ReflectFromType(root)
	schema.Title = "Belay profile"
	schema.PatternProperties = map[string]*jsonschema.Schema{"^x-": {Description: "Ignored: a place to define anchors."}}
	refine(root, schema, schema.Definitions, map[reflect.Type]bool{})
	return schema, nil
}

// scalar describes the types that are written as one value.
func scalar(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[profile.Duration](), reflect.TypeFor[metav1.Duration]():
		return &jsonschema.Schema{Type: "string", Pattern: `^([0-9.]+(d|h|m|s|ms))+$`}
	case reflect.TypeFor[intstr.IntOrString]():
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "integer"}, {Type: "string"}}}
	}
	return nil
}

// refine adds what the profile's own struct tags say, and words each description for those who see only the keys.
func refine(t reflect.Type, schema *jsonschema.Schema, definitions jsonschema.Definitions, done map[reflect.Type]bool) {
	schema.Description = oneLine(schema.Description)
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		property, found := schema.Properties.Get(key)
		if !found {
			continue
		}
		property.Description = oneLine(property.Description)
		if rest, named := strings.CutPrefix(property.Description, field.Name+" "); named {
			property.Description = key + " " + rest
		}
		if enum := field.Tag.Get("enum"); enum != "" {
			target := property
			if property.Items != nil {
				target = property.Items
			}
			for value := range strings.SplitSeq(enum, ",") {
				target.Enum = append(target.Enum, value)
			}
		}
		if field.Tag.Get("lines") != "" {
			text := &jsonschema.Schema{Type: "string"}
			property.Type, property.AnyOf = "", []*jsonschema.Schema{text, {Type: "array", Items: text}}
		}
		inner := field.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
			inner = inner.Elem()
		}
		if definition := definitions[inner.Name()]; definition != nil && inner.Kind() == reflect.Struct && !done[inner] {
			done[inner] = true
			refine(inner, definition, definitions, done)
		}
	}
}

func oneLine(comment string) string { return strings.Join(strings.Fields(comment), " ") }
