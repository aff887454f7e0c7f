package release

import (
	"bytes"
	"encoding/json"
	"maps"
)

// SameValues compares values as Helm stores them, where 2 and 2.0 are one number.
func SameValues(a, b map[string]any) bool {
	// Values came from JSON or YAML, so they encode.
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return len(a)+len(b) == 0 || bytes.Equal(first, second)
}

// Overlay returns the upper values laid over the lower ones, map by map. As in Helm, a null means that the key is
// not set at all: it is kept where the chart has a default to remove, and dropped elsewhere, since a strict schema would refuse it.
func Overlay(defaults, lower, upper map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, lower)
	for key, value := range upper {
		upperMap, nested := value.(map[string]any)
		_, hasDefault := defaults[key]
		switch {
		case value == nil && !hasDefault:
			delete(merged, key)
		case nested:
			defaultMap, _ := defaults[key].(map[string]any)
			lowerMap, _ := merged[key].(map[string]any)
			inner := Overlay(defaultMap, lowerMap, upperMap)
			if merged[key] = inner; len(inner) == 0 && len(upperMap) > 0 {
				delete(merged, key)
			}
		default:
			merged[key] = value
		}
	}
	return merged
}
