package profile

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"
)

// Layered returns the upper values over the lower ones, map by map. Nulls stay, since they are still to remove keys from the release.
func Layered(lower, upper map[string]any) map[string]any {
	if len(upper) == 0 {
		return lower
	}
	merged := map[string]any{}
	maps.Copy(merged, lower)
	for key, value := range upper {
		upperMap, nested := value.(map[string]any)
		if lowerMap, also := merged[key].(map[string]any); nested && also {
			value = Layered(lowerMap, upperMap)
		}
		merged[key] = value
	}
	return merged
}

// asHelmWould types free-form data with the library that Helm and kubectl use: yes is true, and 0755 is 493.
func asHelmWould(node *yaml.Node, target reflect.Value) error {
	keepVersions(node)
	text, err := yaml.Marshal(node)
	if err != nil {
		return err
	}
	data, err := helmyaml.YAMLToJSON(text)
	if err != nil {
		return errors.New("it holds something that JSON cannot, such as a null key, .inf or a wrong !!tag")
	}
	return json.Unmarshal(data, target.Addr().Interface())
}

var versionKey = regexp.MustCompile(`(?i:(^|[-_./])(version|tag))$|(Version|Tag)$`)

// keepVersions makes text of each version or tag that would be spelt otherwise as a number, such as 1.20.
func keepVersions(node *yaml.Node) {
	for _, child := range node.Content {
		keepVersions(child)
	}
	if node.Kind != yaml.MappingNode {
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if !versionKey.MatchString(key.Value) || value.ShortTag() != "!!float" && value.ShortTag() != "!!int" {
			continue
		}
		if number, err := strconv.ParseFloat(value.Value, 64); err != nil || strconv.FormatFloat(number, 'f', -1, 64) != value.Value {
			value.Tag, value.Style = "!!str", yaml.DoubleQuotedStyle
		}
	}
}
