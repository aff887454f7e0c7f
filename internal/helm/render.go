package helm

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/releaseutil"

	"belay/internal/fault"
	"belay/internal/release"
)

// Request is what to render a chart with.
type Request struct {
	Release release.ID
	// Number is the revision's. The first one is an install.
	Number int
	Values map[string]any
}

// Rendered is a chart's output.
type Rendered struct {
	// Revision is what Helm would store, less its status and times.
	Revision release.Revision
	// CRDs is the YAML of the crds/ folders of the chart and its enabled subcharts.
	CRDs string
}

// Files returns the text of each template and CRD file. It is much cheaper than Render, which parses them,
// and it skips the values schema, so that values can be varied to see what the chart reads.
func (c *Cluster) Files(source *Chart, request Request) (map[string]string, error) {
	chart := clone(source.chart)
	files, err := c.execute(chart, request, true)
	if err != nil {
		return nil, err
	}
	for _, file := range chart.CRDObjects() {
		files[file.Filename] = string(file.File.Data)
	}
	maps.DeleteFunc(files, isNotes)
	return files, nil
}

// Stream returns a file's documents as Helm would store them. It forgives stray space that a YAML parser does not.
func Stream(name, text string) string {
	var stream strings.Builder
	parts := releaseutil.SplitManifests(text)
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		stream.WriteString(document(name, parts[key]))
	}
	return stream.String()
}

func isNotes(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") }

// execute also drops the chart's disabled subcharts.
func (c *Cluster) execute(chart *helmchart.Chart, request Request, skipSchema bool) (map[string]string, error) {
	if wanted := chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, c.capabilities.KubeVersion.String()) {
		return nil, fault.BadInput("the chart needs Kubernetes %s, and this cluster runs %s", wanted, c.capabilities.KubeVersion.String())
	}
	// Templates see every number as a float, because Helm reads values through JSON.
	var values map[string]any
	if err := convert(request.Values, &values); err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(chart, values); err != nil {
		return nil, fault.BadInput("the chart's dependencies: %w", err)
	}
	options := chartutil.ReleaseOptions{
		Name: request.Release.Name, Namespace: request.Release.Namespace,
		Revision: request.Number, IsInstall: request.Number == 1, IsUpgrade: request.Number > 1,
	}
	scope, err := chartutil.ToRenderValuesWithSchemaValidation(chart, values, options, c.capabilities, skipSchema)
	if err != nil {
		return nil, fault.BadInput("%w", err)
	}
	files, err := engine.RenderWithClientProvider(chart, scope, c)
	if failure := c.failure.Load(); failure != nil {
		return nil, fmt.Errorf("the chart's lookup failed: %w", *failure)
	}
	if err != nil {
		return nil, fault.BadInput("the chart does not render: %w", err)
	}
	return files, nil
}

// Render renders a chart as `helm upgrade` would: the chart's defaults under the given values, against the live cluster.
func (c *Cluster) Render(source *Chart, request Request) (*Rendered, error) {
	chart := clone(source.chart)
	files, err := c.execute(chart, request, false)
	if err != nil {
		return nil, err
	}
	rendered := &Rendered{}
	for _, file := range chart.CRDObjects() {
		rendered.CRDs += document(file.Filename, string(file.File.Data))
	}
	revision := &rendered.Revision
	*revision = release.Revision{Name: request.Release.Name, Namespace: request.Release.Namespace, Number: request.Number, Values: request.Values}
	revision.Info.Notes = files[path.Join(chart.Name(), "templates", "NOTES.txt")]
	maps.DeleteFunc(files, isNotes)
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, fault.BadInput("the chart does not render: %w", err)
	}
	var manifest strings.Builder
	for _, part := range manifests {
		manifest.WriteString(document(part.Name, part.Content))
	}
	revision.Manifest = manifest.String()
	if revision.Chart, err = json.Marshal(chart); err != nil {
		return nil, err
	}
	return rendered, convert(hooks, &revision.Hooks)
}

// InstallRank orders kinds as Helm installs them. Kinds that it does not know come last.
func InstallRank(kind string) int {
	if rank := slices.Index(releaseutil.InstallOrder, kind); rank >= 0 {
		return rank
	}
	return len(releaseutil.InstallOrder)
}

func document(source, content string) string {
	return "---\n# Source: " + source + "\n" + content + "\n"
}

func convert[From, To any](from From, to *To) error {
	encoded, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, to)
}
