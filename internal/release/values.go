package release

import (
	"bytes"
	"encoding/json"
	"maps"

	"belay/internal/profile"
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
	return withoutIdleNulls(profile.Layered(lower, upper), defaults, upper)
}

// withoutIdleNulls copies the values, less the upper nulls that have no default to remove and the maps which that empties.
func withoutIdleNulls(values, defaults, upper map[string]any) map[string]any {
	kept := map[string]any{}
	maps.Copy(kept, values)
	for key, value := range upper {
		if _, hasDefault := defaults[key]; value == nil && !hasDefault {
			delete(kept, key)
		}
		if upperMap, _ := value.(map[string]any); len(upperMap) > 0 {
			valueMap, _ := values[key].(map[string]any)
			defaultMap, _ := defaults[key].(map[string]any)
			inner := withoutIdleNulls(valueMap, defaultMap, upperMap)
			if kept[key] = inner; len(inner) == 0 {
				delete(kept, key)
			}
		}
	}
	return kept
}
