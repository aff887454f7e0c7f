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
	installed, err := c.probe(old, c.Installed)
	if err != nil {
		installed = nil
	}
	ignored, err := c.ignoredValues(old, installed, target)
	if err != nil {
		return nil, err
	}
	rendered, err := outputOf(target.files, nil)
	if err != nil {
		return nil, err
	}
	patched, err := c.postRendered(installed, rendered)
	return slices.Concat(ignored, patched, c.regenerated(target, rendered)), err
}

// field is one scalar of a rendered object, or with an empty path the object's presence.
type field struct {
	object kube.Ref
	path   string
}

type output map[field]any

// probe renders one chart with varied values. It parses only the files whose text has changed.
type probe struct {
	cluster *helm.Cluster
	chart   *helm.Chart
	request helm.Request
	files   map[string]string
	// volatile holds the fields that differ from one render to the next.
	volatile map[field]bool
}

func (c *Check) probe(chart *helm.Chart, revision *release.Revision) (*probe, error) {
	p := &probe{cluster: c.Cluster, chart: chart, request: helm.Request{Release: c.Release, Number: revision.Number, Values: revision.Values}}
	var err error
	if p.files, err = p.cluster.Files(chart, p.request); err != nil {
		return nil, err
	}
	usual, again, err := p.vary(revision.Values)
	p.volatile = map[field]bool{}
	for _, f := range usual.differences(again) {
		p.volatile[f] = true
	}
	return p, err
}

// vary returns the usual and the varied output of the files that other values change.
func (p *probe) vary(values map[string]any) (usual, varied output, err error) {
	request := p.request
	request.Values = values
	files, err := p.cluster.Files(p.chart, request)
	if err != nil {
		return nil, nil, err
	}
	if usual, err = outputOf(p.files, files); err == nil {
		varied, err = outputOf(files, p.files)
	}
	return usual, varied, err
}

// affectedBy reports whether other values change the chart's output, or make it fail.
func (p *probe) affectedBy(values map[string]any) bool {
	usual, varied, err := p.vary(values)
	return err != nil || slices.ContainsFunc(usual.differences(varied), func(f field) bool { return !p.volatile[f] || varied[f] == nil })
}

// outputOf parses the files, other than those that are the same among the others.
func outputOf(files, others map[string]string) (output, error) {
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if files[name] != others[name] {
			changed = append(changed, helm.Stream(name, files[name]))
		}
	}
	return flatten(strings.Join(changed, ""), func(release.Document) bool { return true })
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
