package profile

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"

	"belay/internal/spelling"
)

// located is an error that already names its line.
type located struct{ error }

func at(node *yaml.Node, path string, err error) error {
	switch {
	case err == nil || errors.As(err, new(located)):
		return err
	case path == "":
		return located{fmt.Errorf("line %d: %w", node.Line, err)}
	}
	return located{fmt.Errorf("line %d: %s: %w", node.Line, path, err)}
}

// decode fills target from node and validates it. The target's type says how a scalar is read, which is why
// 1.20 stays "1.20". Errors never quote free-form values, because those may be secret.
func decode(node *yaml.Node, target reflect.Value, path string, tag reflect.StructTag) error {
	if isNull(node) {
		return nil
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		return decode(node, target.Elem(), path, tag)
	}
	if err := fill(node, target, path, tag); err != nil {
		return at(node, path, err)
	}
	part, ok := target.Addr().Interface().(interface{ Validate() error })
	switch {
	case !ok:
		return nil
	case path == "":
		return part.Validate()
	}
	return at(node, path, part.Validate())
}

func fill(node *yaml.Node, target reflect.Value, path string, tag reflect.StructTag) error {
	switch custom := target.Addr().Interface().(type) {
	case json.Unmarshaler:
		if node.Kind != yaml.MappingNode || len(fieldsOf(target)) == 0 {
			return asHelmWould(node, target)
		}
	case encoding.TextUnmarshaler:
		if node.Kind != yaml.ScalarNode {
			return mismatch(node, "text")
		}
		return custom.UnmarshalText([]byte(strings.TrimSpace(node.Value)))
	}
	switch target.Kind() {
	case reflect.Struct:
		return fillStruct(node, target, path)
	case reflect.Map:
		return fillMap(node, target, path)
	case reflect.Slice:
		return fillSlice(node, target, path, tag)
	case reflect.String:
		return fillString(node, target, path, tag)
	case reflect.Interface:
		return asHelmWould(node, target)
	}
	// Quotes round a number or a boolean change nothing where the type is known.
	if node.Kind == yaml.ScalarNode && helmyaml.Unmarshal([]byte(node.Value), target.Addr().Interface()) == nil {
		return nil
	}
	switch {
	case target.Kind() == reflect.Bool:
		return mismatch(node, "true or false")
	case target.CanFloat():
		return mismatch(node, "a number")
	}
	return mismatch(node, "a whole number")
}

func fillStruct(node *yaml.Node, target reflect.Value, path string) error {
	if node.Kind != yaml.MappingNode {
		return mismatch(node, "a mapping")
	}
	fields := fieldsOf(target)
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		field, known := fields[key]
		switch {
		case known:
			if err := decode(pair[1], field.value, join(path, key), field.tag); err != nil {
				return err
			}
		case path == "" && strings.HasPrefix(key, "x-"): // A place to define anchors.
		default:
			hint := spelling.Hint(key, slices.Collect(maps.Keys(fields)))
			return at(pair[0], path, fmt.Errorf("unknown key %q%s", key, hint))
		}
	}
	return nil
}

type structField struct {
	value reflect.Value
	tag   reflect.StructTag
}

// fieldsOf returns a struct's fields by their keys, those of embedded structs included.
func fieldsOf(target reflect.Value) map[string]structField {
	fields := map[string]structField{}
	if target.Kind() != reflect.Struct {
		return fields
	}
	for field, value := range target.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			maps.Copy(fields, fieldsOf(value))
		case name != "" && name != "-":
			fields[name] = structField{value, field.Tag}
		}
	}
	return fields
}

func fillMap(node *yaml.Node, target reflect.Value, path string) error {
	if node.Kind != yaml.MappingNode {
		return mismatch(node, "a mapping")
	}
	kind := target.Type()
	if kind.Elem().Kind() == reflect.Interface {
		return asHelmWould(node, target)
	}
	target.Set(reflect.MakeMap(kind))
	for pair := range slices.Chunk(node.Content, 2) {
		value := reflect.New(kind.Elem()).Elem()
		if err := decode(pair[1], value, join(path, pair[0].Value), ""); err != nil {
			return err
		}
		target.SetMapIndex(reflect.ValueOf(pair[0].Value).Convert(kind.Key()), value)
	}
	return nil
}

func fillSlice(node *yaml.Node, target reflect.Value, path string, tag reflect.StructTag) error {
	if node.Kind != yaml.SequenceNode {
		return mismatch(node, "a list")
	}
	target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if isNull(item) {
			return at(item, itemPath, errors.New("the item is empty"))
		}
		if err := decode(item, target.Index(i), itemPath, tag); err != nil {
			return err
		}
	}
	return nil
}

func fillString(node *yaml.Node, target reflect.Value, path string, tag reflect.StructTag) error {
	if node.Kind == yaml.SequenceNode && tag.Get("lines") != "" {
		var lines []string
		err := fillSlice(node, reflect.ValueOf(&lines).Elem(), path, "")
		target.SetString(strings.Join(lines, "\n"))
		return err
	}
	if node.Kind != yaml.ScalarNode {
		return mismatch(node, "text")
	}
	if enum := tag.Get("enum"); enum != "" && !slices.Contains(strings.Split(enum, ","), node.Value) {
		return fmt.Errorf("%q is not one of %s", node.Value, strings.ReplaceAll(enum, ",", ", "))
	}
	target.SetString(node.Value)
	return nil
}

func mismatch(node *yaml.Node, wanted string) error {
	found := map[yaml.Kind]string{yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list", yaml.ScalarNode: "another value"}
	return fmt.Errorf("expected %s, found %s", wanted, found[node.Kind])
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }
