package profile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"belay/internal/fault"
)

// MaxSize is the largest profile in bytes, which is also the most that a ConfigMap holds.
const MaxSize = 1 << 20

// Parse reads and validates a profile. An empty document is an empty profile. Every error is bad input.
func Parse(data []byte) (*Profile, error) {
	var p Profile
	if err := Decode(data, &p); err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	return &p, nil
}

// Decode reads one YAML document into the struct that target points to, by its json tags. It refuses unknown and
// repeated keys, and calls the Validate method of each part that is present. Every error is bad input.
func Decode[T any](data []byte, target *T) error {
	if len(data) > MaxSize {
		return fault.BadInput("it is larger than the limit of %d MiB", MaxSize>>20)
	}
	root, err := onlyDocument(data)
	if err == nil && root != nil {
		root, err = expand(root)
	}
	if err == nil && root != nil {
		err = decode(root, reflect.ValueOf(target).Elem(), "", "")
	}
	if err != nil {
		return fault.BadInput("%w", err)
	}
	return nil
}

// onlyDocument returns the one document that has content, or nil.
func onlyDocument(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("it is not valid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(data))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document begins, and only one is allowed", document.Content[0].Line)
		default:
			root = document.Content[0]
		}
	}
}

// slips are what pasting leaves in a file, and YAML's own message does not name.
var slips = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^ *[\t\x{A0}]|[:-]\x{A0}`), "has a tab or a no-break space where YAML needs spaces"},
}

func likelyCause(data []byte) string {
	for _, slip := range slips {
		if found := slip.pattern.FindIndex(data); found != nil {
			return fmt.Sprintf("; line %d %s", 1+bytes.Count(data[:found[0]], []byte("\n")), slip.cause)
		}
	}
	return ""
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
