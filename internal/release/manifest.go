package release

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Document is one YAML document of a manifest. A List makes several objects, and comments alone make none.
type Document struct {
	Text    string
	Objects []*unstructured.Unstructured
}

var sourceComment = regexp.MustCompile(`(?m)^# Source: (.+)$`)

// Source returns the template that the document came from, if Helm rendered it.
func (d Document) Source() string {
	if match := sourceComment.FindStringSubmatch(d.Text); match != nil {
		return match[1]
	}
	return ""
}

// Split parses a YAML stream.
func Split(manifest string) ([]Document, error) {
	var documents []Document
	for reader := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest))); ; {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		document := Document{Text: strings.TrimPrefix(string(text), "---\n")}
		if err == nil {
			document.Objects, err = objectsIn(text)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d %s: %w", len(documents)+1, document.Source(), err)
		}
		documents = append(documents, document)
	}
}

// Parse returns the objects of a YAML stream.
func Parse(manifest string) ([]*unstructured.Unstructured, error) {
	documents, err := Split(manifest)
	var objects []*unstructured.Unstructured
	for _, document := range documents {
		objects = append(objects, document.Objects...)
	}
	return objects, err
}

func objectsIn(text []byte) ([]*unstructured.Unstructured, error) {
	document := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(text, &document.Object); err != nil || len(document.Object) == 0 {
		return nil, err
	}
	objects := []*unstructured.Unstructured{document}
	if strings.HasSuffix(document.GetKind(), "List") && document.GetName() == "" {
		objects = nil
		// An empty List is legal, and EachListItem fails only on that.
		_ = document.EachListItem(func(item runtime.Object) error {
			objects = append(objects, item.(*unstructured.Unstructured))
			return nil
		})
	}
	for _, object := range objects {
		if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName()+object.GetGenerateName() == "" {
			return nil, errors.New("an object needs apiVersion, kind and metadata.name")
		}
	}
	return objects, nil
}

// IsCRD reports whether an object is a CustomResourceDefinition.
func IsCRD(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind()
	return kind.Group == "apiextensions.k8s.io" && kind.Kind == "CustomResourceDefinition"
}

// Remapped returns the document's text with one API version in place of another, or no text if there is no other.
func (d Document) Remapped(was, now string) string {
	if now == "" && len(d.Objects) == 1 {
		return ""
	}
	// Only a List has its objects' versions below the top level.
	indent := ""
	if len(d.Objects) > 1 {
		indent = `[- ]*`
	}
	named := regexp.MustCompile(`(?m)^(` + indent + `"?apiVersion"?:\s*["']?)` + regexp.QuoteMeta(was) + `\b`)
	return named.ReplaceAllString(d.Text, "${1}"+cmp.Or(now, was))
}
