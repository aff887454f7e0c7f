package change

import (
	"encoding/base64"
	"reflect"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
)

// declared returns a copy of an object with only what a client declares: no status, no server bookkeeping, no nulls,
// and a Secret's stringData where the server puts it.
func declared(object *unstructured.Unstructured) map[string]any {
	if object == nil {
		return nil
	}
	content := withoutNulls(object.Object).(map[string]any)
	delete(content, "status")
	// A template that prints nothing for a key leaves a null, which the server takes for an empty value.
	for _, field := range []string{"data", "binaryData", "stringData"} {
		data, _ := object.Object[field].(map[string]any)
		for key, value := range data {
			if value == nil && isConfiguration(kube.RefOf(object)) {
				_ = unstructured.SetNestedField(content, "", field, key)
			}
		}
	}
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(content, "metadata", field)
	}
	if plain, ok := content["stringData"].(map[string]any); ok && object.GetKind() == "Secret" {
		for key, value := range plain {
			// Anything but text stays, for the API server to refuse.
			if text, ok := value.(string); ok && unstructured.SetNestedField(content, base64.StdEncoding.EncodeToString([]byte(text)), "data", key) == nil {
				delete(plain, key)
			}
		}
		if len(plain) == 0 {
			delete(content, "stringData")
		}
	}
	return content
}

func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, item := range value {
			if item != nil {
				copied[key] = withoutNulls(item)
			}
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = withoutNulls(item)
		}
		return copied
	default:
		return value
	}
}

// Leaves flattens what an object declares into its paths and their values.
func Leaves(object *unstructured.Unstructured) map[string]any {
	leaves := map[string]any{}
	eachLeaf(nil, declared(object), nil, func(at fieldPath, value, _ any) { leaves[at.String()] = value })
	return leaves
}

// eachLeaf visits every scalar in value, with what stands at the same place in live.
func eachLeaf(at fieldPath, value, live any, visit func(at fieldPath, value, live any)) {
	switch value := value.(type) {
	case map[string]any:
		liveMap, _ := live.(map[string]any)
		for key, item := range value {
			eachLeaf(at.field(key), item, liveMap[key], visit)
		}
	case []any:
		liveList, _ := live.([]any)
		key := identityKey(value)
		name := func(position int, item any) string {
			if key == "" {
				return strconv.Itoa(position)
			}
			return identity(item, key)
		}
		liveItems := map[string]any{}
		for position, item := range liveList {
			liveItems[name(position, item)] = item
		}
		for position, item := range value {
			id := name(position, item)
			eachLeaf(at.item(id, liveItems[id]), item, liveItems[id], visit)
		}
	default:
		visit(at, value, live)
	}
}

// closest returns the base that the live object most resembles: after a failed upgrade, that may not be the deployed one.
func closest(bases []*unstructured.Unstructured, live *unstructured.Unstructured) *unstructured.Unstructured {
	var best *unstructured.Unstructured
	bestScore := 0
	for _, base := range bases {
		score := 0
		eachLeaf(nil, declared(base), live.Object, func(_ fieldPath, value, liveValue any) {
			if reflect.DeepEqual(value, liveValue) {
				score++
			} else {
				score--
			}
		})
		if best == nil || score > bestScore {
			best, bestScore = base, score
		}
	}
	return best
}
