// Package helm renders charts. It is the only package that imports Helm.
package helm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"

	"belay/internal/fault"
	"belay/internal/release"
)

// Chart is a loaded chart. Rendering leaves it unchanged.
type Chart struct{ chart *chart.Chart }

// Load reads a chart's archive.
func Load(archive []byte) (*Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fault.BadInput("not a usable chart: %w", err)
	}
	if loaded.Metadata.Type == "library" {
		return nil, fault.BadInput("%s is a library chart, which installs nothing", loaded.Name())
	}
	for _, needed := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(c *chart.Chart) bool { return c.Name() == needed.Name }) {
			return nil, fault.BadInput("chart %s needs %s, which is not in its charts/ folder: run `helm dependency build`", loaded.Name(), needed.Name)
		}
	}
	return &Chart{loaded}, nil
}

// Stored returns the chart of a revision. Helm stores no subcharts, so those of the lender stand in,
// which serves for the helpers that the chart's own templates call.
func Stored(revision *release.Revision, lender *Chart) (*Chart, error) {
	stored := &chart.Chart{}
	if err := json.Unmarshal(revision.Chart, stored); err != nil {
		return nil, fmt.Errorf("revision %d holds no readable chart: %w", revision.Number, err)
	}
	if stored.Metadata == nil {
		return nil, fmt.Errorf("revision %d holds a chart without metadata", revision.Number)
	}
	stored.Metadata.Dependencies = lender.chart.Metadata.Dependencies
	stored.SetDependencies(clone(lender.chart).Dependencies()...)
	return &Chart{stored}, nil
}

// Metadata returns the chart's name and versions.
func (c *Chart) Metadata() release.Metadata {
	return release.Metadata{Name: c.chart.Name(), Version: c.chart.Metadata.Version, AppVersion: c.chart.AppVersion()}
}

// Subcharts returns the keys under which values go to subcharts.
func (c *Chart) Subcharts() []string {
	var names []string
	for _, dependency := range c.chart.Dependencies() {
		names = append(names, dependency.Name())
	}
	for _, dependency := range c.chart.Metadata.Dependencies {
		names = append(names, dependency.Alias)
	}
	return names
}

// Defaults returns the chart's default values, those of all its subcharts included.
func (c *Chart) Defaults() (map[string]any, error) {
	aliased := clone(c.chart)
	for _, dependency := range aliased.Metadata.Dependencies {
		dependency.Condition, dependency.Tags = "", nil
	}
	if err := chartutil.ProcessDependenciesWithMerge(aliased, nil); err != nil {
		return nil, fault.BadInput("the chart's dependencies: %w", err)
	}
	return chartutil.CoalesceValues(aliased, nil)
}

// OwnDefaults returns the default values as the chart itself holds them.
func (c *Chart) OwnDefaults() map[string]any { return c.chart.Values }

var circumstance = regexp.MustCompile(`\blookup\b|\bnow\b|\.Capabilities|\.Release\.(IsInstall|IsUpgrade|Revision)`)

// Circumstantial reports whether the chart's output can depend on when and where it is rendered, or on a subchart's helpers.
func (c *Chart) Circumstantial() bool {
	return len(c.chart.Dependencies()) > 0 || slices.ContainsFunc(c.chart.Templates, func(f *chart.File) bool { return circumstance.Match(f.Data) })
}

// clone copies what processing a chart's dependencies changes.
func clone(original *chart.Chart) *chart.Chart {
	copied, metadata := *original, *original.Metadata
	copied.Metadata, metadata.Dependencies = &metadata, nil
	for _, dependency := range original.Metadata.Dependencies {
		metadata.Dependencies = append(metadata.Dependencies, new(*dependency))
	}
	copied.SetDependencies()
	for _, subchart := range original.Dependencies() {
		copied.AddDependency(clone(subchart))
	}
	return &copied
}
