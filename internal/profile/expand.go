package profile

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Anchors can make a small document endless, so their expansion is bounded.
const (
	maxNodes = 500_000
	maxText  = 16 * MaxSize
	maxDepth = 200
)

// expand copies a tree with its aliases and merge keys resolved and its comments gone, and refuses repeated keys.
func expand(root *yaml.Node) (*yaml.Node, error) { return new(expansion).node(root, 0) }

type expansion struct{ nodes, text int }

func (e *expansion) node(node *yaml.Node, depth int) (*yaml.Node, error) {
	e.nodes++
	e.text += len(node.Value)
	if e.nodes > maxNodes || e.text > maxText || depth > maxDepth {
		return nil, fmt.Errorf("line %d: the document is too large or too deep once its anchors are expanded", node.Line)
	}
	if node.Kind == yaml.AliasNode {
		return e.node(node.Alias, depth+1)
	}
	copied := &yaml.Node{Kind: node.Kind, Tag: node.Tag, Value: node.Value, Line: node.Line}
	if node.Style != 0 && node.ShortTag() == "!!str" {
		copied.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		expanded, err := e.node(child, depth+1)
		if err != nil {
			return nil, err
		}
		copied.Content = append(copied.Content, expanded)
	}
	if node.Kind == yaml.MappingNode {
		return copied, merge(copied)
	}
	return copied, nil
}

// merge replaces a mapping's << keys with what they bring. Its own keys win, then those of earlier sources.
func merge(mapping *yaml.Node) error {
	var own, sources []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key must be text; put quotes round a value that starts with {", key.Line)
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.ShortTag() == "!!merge":
			sources = append(sources, value)
		case repeated:
			return fmt.Errorf("line %d: key %q is already set on line %d", key.Line, key.Value, first)
		default:
			lines[key.Value] = key.Line
			own = append(own, pair...)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: << merges only a mapping or a list of mappings", source.Line)
		}
		for pair := range slices.Chunk(source.Content, 2) {
			if _, set := lines[pair[0].Value]; !set {
				lines[pair[0].Value] = pair[0].Line
				own = append(own, pair...)
			}
		}
	}
	mapping.Content = own
	return nil
}
