package shape

import (
	"reflect"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
)

// Structure is a schema in the form that the API server's algorithms take.
type Structure = schema.Structural

// Internal converts a schema to the API server's internal type.
func Internal(s *Schema) (*apiextensions.JSONSchemaProps, error) {
	internal := &apiextensions.JSONSchemaProps{}
	return internal, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(s, internal, nil)
}

// StructureOf converts a schema for pruning and comparing.
func StructureOf(s *Schema) (*Structure, error) {
	internal, err := Internal(s)
	if err != nil {
		return nil, err
	}
	return schema.NewStructural(internal)
}

// Difference is one place at which two states of an object differ.
type Difference struct {
	// Path has [*] for a list's index and * for a map's key, so that it names the same field in every object.
	Path          string
	Before, After any
	// Added is true if the earlier state has no such field, and Dropped if the later one has none.
	Added, Dropped bool
	// Blank is true if the earlier value was null or its field's default, and so told nothing that the schema did not.
	Blank bool
}

// InStatus reports whether the difference is in the part of an object that its operator writes.
func (d Difference) InStatus() bool {
	return d.Path == "status" || strings.HasPrefix(d.Path, "status.")
}

// Pruned returns the values of an object, read under one schema, that the other drops.
func Pruned(object map[string]any, from, to *Structure) []Difference {
	after := runtime.DeepCopyJSON(object)
	pruning.Prune(after, to, true)
	return Compare(object, after, from, to)
}

// Compare returns the outermost differences between two states of a resource, its own apiVersion, kind and metadata aside.
func Compare(before, after map[string]any, from, to *Structure) []Difference {
	var c comparison
	c.fields("", before, after, from, to)
	return c.found
}

type comparison struct{ found []Difference }

func (c *comparison) fields(path string, before, after map[string]any, from, to *Structure) {
	for key, was := range before {
		is, kept := after[key]
		if path == "" && isResourceField(key) || kept && reflect.DeepEqual(was, is) {
			continue
		}
		at := Join(path, segment(key, from, to))
		if kept {
			c.values(at, was, is, Field(from, key), Field(to, key))
			continue
		}
		c.found = append(c.found, Difference{Path: at, Before: was, Dropped: true, Blank: was == nil || isDefault(was, Field(from, key))})
	}
	for key, is := range after {
		if _, had := before[key]; !had {
			c.found = append(c.found, Difference{Path: Join(path, segment(key, from, to)), After: is, Added: true})
		}
	}
}

func (c *comparison) values(path string, before, after any, from, to *Structure) {
	switch was := before.(type) {
	case map[string]any:
		if is, alike := after.(map[string]any); alike {
			c.fields(path, was, is, from, to)
			return
		}
	case []any:
		if is, alike := after.([]any); alike && len(is) == len(was) {
			for i := range was {
				c.values(path+"[*]", was[i], is[i], Item(from), Item(to))
			}
			return
		}
	}
	if !reflect.DeepEqual(before, after) {
		c.found = append(c.found, Difference{Path: path, Before: before, After: after, Blank: before == nil})
	}
}

// isDefault reports whether defaulting an absent field gives the value.
func isDefault(value any, s *Structure) bool {
	return s != nil && s.Default.Object != nil && completes(value, s.Default.Object, s)
}

// completes reports whether the value is the given one with nothing but nested defaults added.
func completes(value, given any, s *Structure) bool {
	fields, isObject := value.(map[string]any)
	givenFields, givenObject := given.(map[string]any)
	if !isObject || !givenObject {
		return reflect.DeepEqual(value, given)
	}
	matched := 0
	for key, field := range fields {
		if givenField, isGiven := givenFields[key]; isGiven && completes(field, givenField, Field(s, key)) {
			matched++
		} else if !isDefault(field, Field(s, key)) {
			return false
		}
	}
	return matched == len(givenFields)
}
