package crdtest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"belay/internal/crd/shape"
)

const depth = 3

var words = []string{"a", "b", "c", "d"}

// Dice makes schemas, changes to them, and objects that mostly fit them.
type Dice struct{ *rand.Rand }

// NewDice returns the dice of a seed.
func NewDice(seed uint64) Dice { return Dice{rand.New(rand.NewPCG(seed, 0))} }

// Schema returns the schema of an object.
func (d Dice) Schema() shape.Schema { return d.object(depth) }

// Changed returns a schema as another release might have it.
func (d Dice) Changed(s shape.Schema) shape.Schema { return d.changed(*s.DeepCopy(), depth) }

func (d Dice) one(in int) bool { return d.IntN(in) == 0 }

func (d Dice) schema(levels int) shape.Schema {
	kinds := 9
	if levels == 0 {
		kinds = 4
	}
	var s shape.Schema
	switch d.IntN(kinds) {
	case 0, 1:
		s.Type = "string"
	case 2:
		s.Type = "integer"
	case 3:
		s = []shape.Schema{{Type: "boolean"}, {Type: "number"}, {XIntOrString: true}, {XPreserveUnknownFields: new(true)}}[d.IntN(4)]
	case 4:
		s = shape.Schema{Type: "array", MaxItems: new(int64(3)), Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(d.schema(levels - 1))}}
	case 5:
		s = shape.Schema{Type: "object", MaxProperties: new(int64(4)),
			AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(d.schema(levels - 1))}}
	default:
		s = d.object(levels)
	}
	return d.constrained(s)
}

func (d Dice) object(levels int) shape.Schema {
	s := shape.Schema{Type: "object", Properties: map[string]shape.Schema{}}
	for _, name := range words[:2+d.IntN(3)] {
		s.Properties[name] = d.schema(levels - 1)
	}
	return s
}

// constrained replaces the rules of a node. Each default fits every rule that it can meet.
func (d Dice) constrained(s shape.Schema) shape.Schema {
	s.Default, s.Enum, s.Maximum, s.Pattern, s.XValidations, s.Required, s.XListType = nil, nil, nil, "", nil, nil, nil
	s.Nullable = d.one(6)
	switch choice := d.IntN(8); {
	case s.Type == "string" && choice == 0:
		s.Enum, s.Nullable = []apiextensionsv1.JSON{{Raw: []byte(`"a"`)}, {Raw: []byte(`"b"`)}, {Raw: []byte(`"c"`)}}, false
	case s.Type == "string" && choice == 1:
		s.Pattern = "^[abd]"
	case s.Type == "string" && choice <= 3:
		s.Default = &apiextensionsv1.JSON{Raw: []byte(`"` + words[choice] + `"`)}
	case s.Type == "integer" && choice <= 1:
		s.Maximum = new(float64(6 + choice))
	case s.Type == "integer" && choice == 2:
		s.XValidations = apiextensionsv1.ValidationRules{{Rule: fmt.Sprint("self != ", d.IntN(8))}}
	case s.Type == "array" && choice <= 2 && s.Items.Schema.Type == "string" && !s.Items.Schema.Nullable:
		s.XListType = new("set")
	case s.Type == "array" && choice == 3:
		s.XPreserveUnknownFields = new(true)
	case s.Type == "object" && s.AdditionalProperties == nil:
		s.XPreserveUnknownFields = nil
		if choice <= 1 {
			s.XPreserveUnknownFields = new(true)
		} else if choice == 2 {
			s.Required = []string{"a"}
		}
	}
	return s
}

func (d Dice) changed(s shape.Schema, levels int) shape.Schema {
	if levels < depth && d.one(14) {
		return d.schema(levels)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if s.Properties[name] = d.changed(s.Properties[name], levels-1); name != "a" && d.one(12) {
			delete(s.Properties, name)
		}
	}
	if s.Properties != nil && d.one(4) {
		s.Properties["e"] = d.schema(levels - 1)
	}
	if s.Items != nil {
		s.Items.Schema = new(d.changed(*s.Items.Schema, levels-1))
	}
	if s.AdditionalProperties != nil {
		s.AdditionalProperties.Schema = new(d.changed(*s.AdditionalProperties.Schema, levels-1))
	}
	if s.XListType != nil || d.one(4) {
		return d.constrained(s)
	}
	return s
}

// Value returns a value of the schema's types, which may break its rules and have unknown fields.
func (d Dice) Value(s shape.Schema) any {
	switch {
	case s.Nullable && d.one(4):
		return nil
	case s.Type == "integer" || s.XIntOrString && d.one(2):
		return int64(d.IntN(8))
	case s.Type == "number":
		return 0.5
	case s.Type == "boolean":
		return d.one(2)
	case s.Type == "array":
		return []any{d.Value(*s.Items.Schema), d.Value(*s.Items.Schema)}[:d.IntN(3)]
	case s.AdditionalProperties != nil:
		return map[string]any{"k.1": d.Value(*s.AdditionalProperties.Schema)}
	case s.Type == "object":
		fields := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			if !d.one(3) {
				fields[name] = d.Value(s.Properties[name])
			}
		}
		if d.one(3) {
			fields["unknown"] = map[string]any{"a": "a"}
		}
		return fields
	default:
		return words[d.IntN(len(words))]
	}
}
