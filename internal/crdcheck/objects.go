package crdcheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
	"belay/internal/crd/shape"
	"belay/internal/finding"
)

// judge holds what one probe needs for each object.
type judge struct {
	probe
	def           *crd.CRD
	before, after *Predictor
	// screen is after without the OpenAPI rules that did not change, which cost the most and can find nothing new.
	screen    *Predictor
	defaults  []formerDefault
	returning bool
}

// checkObjects runs the route's probes. Schemas are compiled only for a CRD that has objects.
func (k *checker) checkObjects(ctx context.Context, r crd.Route) ([]finding.Finding, error) {
	var all []finding.Finding
	for _, p := range probesOf(r) {
		prepared := sync.OnceValues(func() (*judge, error) { return k.newJudge(r, p) })
		var tally crd.Tally
		err := k.scan(ctx, r.From, p.read, func(object *unstructured.Unstructured) error {
			if p.concern == writers && !writtenThrough(object, object.GetAPIVersion()) {
				return nil
			}
			j, err := prepared()
			if err == nil {
				tally.Add(crd.ObjectRef(r.From, object), j.findings(ctx, object)...)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, tally.Findings()...)
	}
	return all, nil
}

func (k *checker) scan(ctx context.Context, def *crd.CRD, version string, visit func(*unstructured.Unstructured) error) error {
	if k.Listen == nil {
		return crd.Scan(ctx, k.client, def, version, visit)
	}
	return k.Listen(crd.ResourceOf(def, version), func(show func(*unstructured.Unstructured)) error {
		return crd.Scan(ctx, k.client, def, version, func(object *unstructured.Unstructured) error {
			show(object)
			return visit(object)
		})
	})
}

func (k *checker) newJudge(r crd.Route, p probe) (*judge, error) {
	before, beforeErr := k.server.Predictor(r.From, p.read)
	after, afterErr := k.server.Predictor(r.To, p.judge)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return nil, err
	}
	was, is := crd.SchemaOf(r.From, p.read), crd.SchemaOf(r.To, p.judge)
	j := &judge{probe: p, def: r.To, before: before, after: after, screen: new(*after), returning: k.transition.Returning}
	if p.read == p.judge {
		j.defaults = formerDefaults(was, is)
	}
	changed := is.DeepCopy()
	dropUnchanged(changed, was)
	var err error
	j.screen.openAPI, err = k.server.validator(changed)
	return j, err
}

// dropUnchanged removes from a schema the fields that were the same before.
func dropUnchanged(s, before *shape.Schema) {
	was := children(before)
	for step, child := range children(s) {
		if was[step] == nil {
			continue
		}
		_, isField := s.Properties[step]
		if isField && len(schemaChanges(nil, was[step], child)) == 0 {
			delete(s.Properties, step)
			continue
		}
		dropUnchanged(child, was[step])
		if isField {
			s.Properties[step] = *child
		}
	}
}

// findings reports only what the target brings about: whatever the live schema does to the object too is left out.
func (j *judge) findings(ctx context.Context, object *unstructured.Unstructured) []finding.Finding {
	if j.concern == stragglers || j.concern == mapping {
		return j.losses(object)
	}
	var found []finding.Finding
	next := j.screen.predictFrom(ctx, object.Object, j.before.structure)
	if len(next.Violations) > 0 {
		next = j.after.predictFrom(ctx, object.Object, j.before.structure)
	}
	if len(next.Differences) > 0 || len(next.Violations) > 0 {
		today, violations := j.before.coerce(object.Object)
		known := shape.Compare(object.Object, today, j.before.structure, j.before.structure)
		for _, d := range next.Differences {
			if !slices.ContainsFunc(known, func(k shape.Difference) bool { return k.Path == d.Path && k.Dropped == d.Dropped }) {
				found = append(found, j.difference(d))
			}
		}
		if len(next.Violations) > 0 {
			violations = append(violations, j.before.validate(ctx, today)...)
		}
		for _, v := range next.Violations {
			if !slices.ContainsFunc(violations, func(k Violation) bool { return k.field == v.field && k.rule == v.rule }) {
				found = append(found, j.violation(v))
			}
		}
	}
	for _, former := range j.defaults {
		if former.reliedOn(object) {
			found = append(found, j.defaulted(former.path, "changes or removes the default of %s, which these objects do not set, so the operator may read another value"))
		}
	}
	return found
}

func (j *judge) losses(object *unstructured.Unstructured) (found []finding.Finding) {
	for _, d := range shape.Pruned(object.Object, j.before.structure, j.after.structure) {
		switch {
		case d.Blank:
		case j.concern == stragglers:
			found = append(found, j.lost(d))
		default:
			found = append(found, finding.Block(finding.ConversionOneWay, j.def.Name, crd.Ref(j.def),
				fmt.Sprintf("The releases share no version, and only the new operator's webhook could convert these objects from %s to %s. Once promoted, the upgrade cannot be undone.", j.read, j.judge),
				"Upgrade through a release that serves both versions, or accept that there is no way back."))
		}
	}
	return found
}

func (j *judge) difference(d shape.Difference) finding.Finding {
	switch {
	case d.Added || !d.Dropped && d.Blank:
		return j.defaulted(d.Path, "gives %s a default, so these objects will read as changed")
	case d.Blank:
		return finding.Warn(finding.DefaultLost, j.subject(d.Path), crd.Ref(j.def),
			fmt.Sprintf("Version %s drops %s from these objects, which hold only its default or null there.", j.judge, d.Path),
			"Check in the release notes that the operator behaves the same without it.")
	default:
		return j.lost(d)
	}
}

func (j *judge) lost(d shape.Difference) finding.Finding {
	if j.returning && d.InStatus() {
		return crd.StatusDropped(j.def, d.Path)
	}
	return crd.Lost(j.def, j.judge, d.Path)
}

func (j *judge) defaulted(path, effect string) finding.Finding {
	return finding.Warn(finding.ValueDefaulted, j.subject(path), crd.Ref(j.def),
		"Version "+j.judge+" "+fmt.Sprintf(effect, path)+". An operator can take that for a request to redo its work.",
		"Check in the release notes what the operator does when this field changes, or set it in the objects.")
}

func (j *judge) violation(v Violation) finding.Finding {
	what := fmt.Sprintf("In version %s, %s %s.", j.judge, cmp.Or(v.Path, "the object"), v.Reason)
	if v.Retyped() {
		return finding.Block(finding.ValueRetyped, j.subject(v.Path), crd.Ref(j.def),
			what+" These objects hold another type, and one such object keeps the operator from reading any.",
			"Remove the value from the objects, and set it in its new form after the upgrade.")
	}
	return finding.Block(finding.ValueInvalid, j.subject(v.Path), crd.Ref(j.def),
		what+" These objects would be invalid, so that edits and restoring them can fail.",
		"Correct the objects before the upgrade.")
}

func (j *judge) subject(path string) string {
	if path == "" {
		return j.def.Name
	}
	return j.def.Name + ":" + path
}
