package gitops

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"belay/internal/fault"
	"belay/internal/profile"
)

// usualKeys says where Flux and Argo CD keep a version. * is any item of a list.
var usualKeys = map[string][]string{
	"HelmRelease":   {"spec.chart.spec.version"},
	"OCIRepository": {"spec.ref.semver", "spec.ref.tag"},
	"GitRepository": {"spec.ref.semver", "spec.ref.tag"},
	"Application":   {"spec.source.targetRevision", "spec.sources[*].targetRevision"},
}

// place is the scalar that holds the version, and its key.
type place struct {
	*yaml.Node
	key string
}

// locate finds the one place in a file that holds the version.
func locate(content []byte, settings profile.GitOps) (place, error) {
	var places []place
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return place{}, fault.BadInput("the file is not valid YAML: %w", err)
		}
		root := document.Content[0]
		if settings.Name != "" && textAt(root, "metadata.name") != settings.Name {
			continue
		}
		found := placesIn(root, settings.Key)
		if len(found) > 0 && textAt(root, "spec.ref.digest")+textAt(root, "spec.ref.commit") != "" {
			return place{}, fault.BadInput("spec.ref pins a digest or a commit, so a new version there would have no effect")
		}
		places = append(places, found...)
	}
	switch {
	case len(places) > 1:
		return place{}, fault.BadInput("lines %d and %d both hold a version: pick one with gitops.name or gitops.key", places[0].Line, places[1].Line)
	case len(places) == 1:
		return places[0], nil
	case settings.Key != "":
		return place{}, fault.BadInput("the file has no value at %s: check gitops.key and gitops.name", settings.Key)
	}
	return place{}, fault.BadInput("the file has no version where Flux or Argo CD keeps one: set gitops.key, or check gitops.name")
}

func placesIn(root *yaml.Node, key string) []place {
	keys := []string{key}
	if key == "" {
		keys = usualKeys[textAt(root, "kind")]
	}
	var places []place
	for _, each := range keys {
		for _, node := range follow(root, each) {
			// Unasked, a branch such as main is never taken for a version.
			if _, err := semver.NewConstraint(strings.ReplaceAll(node.Value, "_", "+")); node.Kind == yaml.ScalarNode && (key != "" || err == nil) {
				places = append(places, place{node, each})
			}
		}
		if len(places) > 0 {
			break
		}
	}
	return places
}

// segment is a name, or in brackets an index, *, name=value, or a name with dots in it.
var segment = regexp.MustCompile(`\[([^\]]*)\]|[^.\[]+`)

// follow returns the nodes at a key.
func follow(root *yaml.Node, key string) []*yaml.Node {
	nodes := []*yaml.Node{root}
	for _, step := range segment.FindAllString(key, -1) {
		var next []*yaml.Node
		for _, node := range nodes {
			next = append(next, children(node, strings.Trim(step, `[]"'`))...)
		}
		for i, node := range next {
			if node.Kind == yaml.AliasNode {
				next[i] = node.Alias
			}
		}
		nodes = next
	}
	return nodes
}

func children(node *yaml.Node, step string) []*yaml.Node {
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Value == step {
				return []*yaml.Node{pair[1]}
			}
		}
		return nil
	}
	var items []*yaml.Node
	field, value, selects := strings.Cut(step, "=")
	for i, item := range node.Content {
		if step == "*" || step == strconv.Itoa(i) || selects && textAt(item, field) == value {
			items = append(items, item)
		}
	}
	return items
}

func textAt(root *yaml.Node, key string) string {
	if nodes := follow(root, key); len(nodes) == 1 {
		return nodes[0].Value
	}
	return ""
}
