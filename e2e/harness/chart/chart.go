// Package chart builds small Helm charts and CRDs for tests.
package chart

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"
)

// Chart is a value: each method returns a changed copy.
type Chart struct {
	Name    string
	Version string
	// AppVersion defaults to Version.
	AppVersion string
	// Metadata is further YAML for Chart.yaml.
	Metadata string

	// values are layers of YAML, each over the one before.
	values []string
	files  map[string]string
}

// New returns an empty chart named widget.
func New(version string) Chart {
	return Chart{Name: "widget", Version: version, files: map[string]string{}}
}

// At returns the same chart under another version.
func (c Chart) At(version string) Chart {
	c.Version = version
	return c
}

// App returns the version of what the chart installs.
func (c Chart) App() string { return cmp.Or(c.AppVersion, c.Version) }

// With adds or replaces a file, made of the given YAML documents.
func (c Chart) With(path string, documents ...string) Chart {
	c.files = maps.Clone(c.files)
	c.files[path] = strings.Join(documents, "\n---\n")
	return c
}

// Without removes a file.
func (c Chart) Without(path string) Chart {
	c.files = maps.Clone(c.files)
	delete(c.files, path)
	return c
}

// WithValues lays YAML over the chart's default values. A null removes a key.
func (c Chart) WithValues(layers ...string) Chart {
	c.values = slices.Concat(c.values, layers)
	return c
}

// WithSubchart adds a subchart without values.
func (c Chart) WithSubchart(sub Chart) Chart {
	folder := "charts/" + sub.Name + "/"
	for path, text := range sub.files {
		c = c.With(folder+path, text)
	}
	return c.With(folder+"Chart.yaml", sub.metadata())
}

// Edit passes the text of every file, and of the values, through change.
func (c Chart) Edit(change func(string) string) Chart {
	c.files, c.values = maps.Clone(c.files), slices.Clone(c.values)
	for path, text := range c.files {
		c.files[path] = change(text)
	}
	for i, text := range c.values {
		c.values[i] = change(text)
	}
	return c
}

func (c Chart) metadata() string {
	return fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %q\nappVersion: %q\n%s\n", c.Name, c.Version, c.App(), c.Metadata)
}

// contents returns every file of the chart by its path.
func (c Chart) contents() (map[string]string, error) {
	values := []byte("{}")
	for _, layer := range c.values {
		if layer == "" {
			continue
		}
		patch, err := yaml.YAMLToJSON([]byte(layer))
		if err == nil {
			values, err = jsonpatch.MergePatch(values, patch)
		}
		if err != nil {
			return nil, fmt.Errorf("values %q: %w", layer, err)
		}
	}
	return c.With("Chart.yaml", c.metadata()).With("values.yaml", string(values)).files, nil
}
