// Package chartcheck finds what only rendering a chart several times can show: values that it no longer reads,
// secrets that it makes afresh, and patches that someone laid over its output.
package chartcheck

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/helm"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
)

// Check holds what the checks look at.
type Check struct {
	Cluster *helm.Cluster
	Release release.ID
	Target  *helm.Chart
	// Installed is the deployed revision as Helm stored it.
	Installed *release.Revision
	Plan      *record.Plan
	// ProfileValues are the values that this run adds.
	ProfileValues map[string]any
}

// Run makes all the checks, and notes in the plan where values seem to have moved.
func (c *Check) Run() ([]finding.Finding, error) {
	target, err := c.probe(c.Target, &c.Plan.To.Revision)
	if err != nil {
		return nil, err
	}
	old, err := helm.Stored(c.Installed, c.Target)
	if err != nil {
		return nil, err
	}
	// Without its subcharts the installed chart may not render. The checks then go by its defaults and its manifest.
	installed, _ := c.probe(old, c.Installed)
	ignored, err := c.ignoredValues(old, installed, target)
	if err != nil {
		return nil, err
	}
	patched, err := c.postRendered(installed, target)
	return slices.Concat(ignored, patched, c.regenerated(target)), err
}

// field is one scalar of a rendered object, or with an empty path the object's presence.
type field struct {
	object kube.Ref
	path   string
}

type output map[field]any

// probe renders one chart with varied values.
type probe struct {
	cluster *helm.Cluster
	chart   *helm.Chart
	request helm.Request
	usual   output
	// volatile holds the fields that differ from one render to the next.
	volatile map[field]bool
}

func (c *Check) probe(chart *helm.Chart, revision *release.Revision) (*probe, error) {
	p := &probe{cluster: c.Cluster, chart: chart, request: helm.Request{Release: c.Release, Number: revision.Number, Values: revision.Values, Trial: true}}
	var err error
	if p.usual, err = p.render(revision.Values); err != nil {
		return nil, err
	}
	again, err := p.render(revision.Values)
	if err != nil {
		return nil, err
	}
	p.volatile = map[field]bool{}
	for _, f := range p.usual.differences(again) {
		p.volatile[f] = true
	}
	return p, nil
}

func (p *probe) render(values map[string]any) (output, error) {
	request := p.request
	request.Values = values
	rendered, err := p.cluster.Render(p.chart, request)
	if err != nil {
		return nil, err
	}
	manifest := rendered.Revision.Manifest
	for _, hook := range rendered.Revision.Hooks {
		manifest += "\n---\n" + hook.Manifest
	}
	out, err := flatten(manifest, func(release.Document) bool { return true })
	if err == nil {
		out[field{path: "crds/"}] = rendered.CRDs
	}
	return out, err
}

// affectedBy reports whether other values change the chart's output, or make it fail.
func (p *probe) affectedBy(values map[string]any) bool {
	varied, err := p.render(values)
	return err != nil || slices.ContainsFunc(p.usual.differences(varied), func(f field) bool { return !p.volatile[f] || varied[f] == nil })
}

func flatten(manifest string, wanted func(release.Document) bool) (output, error) {
	documents, err := release.Split(manifest)
	out := output{}
	for _, document := range documents {
		if !wanted(document) {
			continue
		}
		for _, object := range document.Objects {
			out.add(object)
		}
	}
	return out, err
}

func (o output) add(object *unstructured.Unstructured) {
	ref := kube.RefOf(object)
	ref.APIVersion = ""
	o[field{object: ref}] = true
	for path, value := range change.Leaves(object) {
		o[field{ref, path}] = value
	}
}

func (o output) differences(other output) []field {
	var fields []field
	for f, value := range o {
		if !reflect.DeepEqual(value, other[f]) {
			fields = append(fields, f)
		}
	}
	for f := range maps.Keys(other) {
		if _, shared := o[f]; !shared {
			fields = append(fields, f)
		}
	}
	return fields
}

// byObject turns fields into sorted paths per object.
func byObject(fields []field) map[kube.Ref][]string {
	paths := map[kube.Ref][]string{}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.path, b.path) })
	for _, f := range fields {
		paths[f.object] = append(paths[f.object], f.path)
	}
	return paths
}
