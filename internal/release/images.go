package release

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Images returns the images of the containers in an object, at any depth, sorted.
func Images(object *unstructured.Unstructured) []string {
	return slices.Sorted(slices.Values(imagesIn(object.Object, false)))
}

func imagesIn(value any, isContainer bool) (images []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			images = append(images, imagesIn(item, isContainer)...)
		}
	case map[string]any:
		if image, named := value["image"].(string); named && isContainer {
			return []string{image}
		}
		for key, item := range value {
			images = append(images, imagesIn(item, key == "containers" || key == "initContainers")...)
		}
	}
	return images
}
