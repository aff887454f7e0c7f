package helm

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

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
	// Trial skips the values schema, so that values can be varied to see what the chart reads.
	Trial bool
}

// Rendered is a chart's output.
type Rendered struct {
	// Revision is what Helm would store, less its status and times.
	Revision release.Revision
	// CRDs is the YAML of the crds/ folders of the chart and its enabled subcharts.
	CRDs string
}

// Render renders a chart as `helm upgrade` would: the chart's defaults under the given values, against the live cluster.
func (c *Cluster) Render(source *Chart, request Request) (*Rendered, error) {
	chart := clone(source.chart)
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
	rendered := &Rendered{}
	for _, file := range chart.CRDObjects() {
		rendered.CRDs += document(file.Filename, string(file.File.Data))
	}
	options := chartutil.ReleaseOptions{
		Name: request.Release.Name, Namespace: request.Release.Namespace,
		Revision: request.Number, IsInstall: request.Number == 1, IsUpgrade: request.Number > 1,
	}
	scope, err := chartutil.ToRenderValuesWithSchemaValidation(chart, values, options, c.capabilities, request.Trial)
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

	revision := &rendered.Revision
	*revision = release.Revision{Name: options.Name, Namespace: options.Namespace, Number: request.Number, Values: request.Values}
	revision.Info.Notes = files[path.Join(chart.Name(), "templates", "NOTES.txt")]
	for name := range files {
		if strings.HasSuffix(name, "NOTES.txt") {
			delete(files, name)
		}
	}
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, fault.BadInput("the chart does not render: %w", err)
	}
	var manifest strings.Builder
	for _, part := range manifests {
		manifest.WriteString(document(part.Name, part.Content))
	}
	revision.Manifest = manifest.String()
	if !request.Trial {
		if revision.Chart, err = json.Marshal(chart); err != nil {
			return nil, err
		}
	}
	return rendered, convert(hooks, &revision.Hooks)
}

// InstallRank orders kinds as Helm installs them. Kinds that it does not know come last.
func InstallRank(kind string) int {
	for rank, known := range releaseutil.InstallOrder {
		if known == kind {
			return rank
		}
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
