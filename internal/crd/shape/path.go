package shape

import (
	"strconv"
	"strings"
)

// Join adds a field to a path.
func Join(path, field string) string {
	if path == "" {
		return field
	}
	return path + "." + field
}

// Field returns the schema of an object's field or a map's value, or nil if there is none.
func Field(s *Structure, key string) *Structure {
	if s == nil {
		return nil
	}
	if field, declared := s.Properties[key]; declared {
		return &field
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Structural
	}
	return nil
}

// Item returns the schema of a list's items, or nil if there is none.
func Item(s *Structure) *Structure {
	if s == nil {
		return nil
	}
	return s.Items
}

// segment returns the key if it is the name of a field, and * if it is the key of a map.
func segment(key string, schemas ...*Structure) string {
	name := key
	for _, s := range schemas {
		if s == nil {
			continue
		}
		if _, declared := s.Properties[key]; declared {
			return key
		}
		if s.AdditionalProperties != nil {
			name = "*"
		}
	}
	return name
}

// Generalize turns the path in one of the API server's validation errors into the form of Difference.Path.
// It follows the value, because a map's keys can hold dots and brackets.
func Generalize(exact string, value any, s *Structure) string {
	path, rest := "", "."+exact
	for rest != "" {
		switch container := value.(type) {
		case map[string]any:
			key, length := leadingKey(rest, container)
			if length == 0 {
				return strings.TrimPrefix(path+rest, ".")
			}
			path, rest, value, s = Join(path, segment(key, s)), rest[length:], container[key], Field(s, key)
		case []any:
			digits, after, _ := strings.Cut(strings.TrimPrefix(rest, "["), "]")
			index, err := strconv.Atoi(digits)
			if err != nil || index < 0 || index >= len(container) {
				return path
			}
			path, rest, value, s = path+"[*]", after, container[index], Item(s)
		default:
			return path
		}
	}
	return path
}

// leadingKey finds the longest key that the path starts with, as .key or [key].
func leadingKey(path string, fields map[string]any) (key string, length int) {
	for candidate := range fields {
		for _, form := range []string{"." + candidate, "[" + candidate + "]"} {
			rest, starts := strings.CutPrefix(path, form)
			if starts && len(form) > length && (rest == "" || rest[0] == '.' || rest[0] == '[') {
				key, length = candidate, len(form)
			}
		}
	}
	return key, length
}
