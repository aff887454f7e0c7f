package crd

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/finding"
	"belay/internal/kube"
)

// Changes reports whether the transition writes to the route's CRD.
func (t Transition) Changes(r Route) bool {
	if r.From == nil {
		return true
	}
	next := final(r.From, r.To)
	replaceMarks.apply(next, r.To, t.FieldManager)
	return !alike(next, r.From)
}

// Rehearse sends each state that the route's CRD will pass through as a dry run, and returns the API server's refusal.
func Rehearse(ctx context.Context, c *kube.Client, t Transition, r Route) error {
	s := newSession(c, t)
	if r.From == nil {
		return s.create(ctx, r.To, true)
	}
	return c.Settle(ctx, func(ctx context.Context) error {
		live, err := s.observe(ctx, r.name())
		if err != nil {
			return err
		}
		var sent []*CRD
		for _, next := range []stage{r.rehearsedFinal, r.expanded, func(live *CRD, accept rules) *CRD { return r.handed(live, r.To, accept) }} {
			state := next(live, eitherRules)
			if slices.ContainsFunc(sent, func(other *CRD) bool { return alike(other, state) }) {
				continue
			}
			sent = append(sent, state)
			if _, err := s.replace(ctx, live, r.To, addMarks, next, true); err != nil {
				return err
			}
		}
		return nil
	})
}

// rehearsedFinal keeps the stored versions listed, since they can only be trimmed after a real rewrite.
func (r Route) rehearsedFinal(live *CRD, _ rules) *CRD {
	next, wide := final(live, r.To), widened(live, r.To, goalRules)
	for _, name := range live.Status.StoredVersions {
		if Version(next, name) == nil {
			kept := *Version(wide, name)
			kept.Served, kept.Storage = false, false
			next.Spec.Versions = append(next.Spec.Versions, kept)
		}
	}
	return next
}

// RehearseRewrite sends the rewrite of every object of the route's CRD as a dry run, and returns those that are refused.
func RehearseRewrite(ctx context.Context, c *kube.Client, t Transition, r Route) ([]finding.Finding, error) {
	var refusals Tally
	err := newSession(c, t).dryRunAll(ctx, r.From, Readable(r.From), func(object, _ *unstructured.Unstructured, refusal error) {
		if refusal != nil {
			refusals.Add(ObjectRef(r.From, object), refusedRewrite(r.From, refusal))
		}
	})
	return refusals.Findings(), err
}

// RewriteResource returns the resource, as admission rules name it, through which a CRD's objects are rewritten.
func RewriteResource(def *CRD) string {
	if subresource := rewriteSubresource(def, Readable(def)); subresource != "" {
		return def.Spec.Names.Plural + "/" + subresource
	}
	return def.Spec.Names.Plural
}
