// Package recheck finds the objects that a transition leaves invalid. While a CRD accepts what either release does,
// an object can be written that the release which stays would refuse.
//
// It is apart from package crd because validation links CEL, which crd-migrate does without.
package recheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
	"belay/internal/crd/shape"
	"belay/internal/crdcheck"
	"belay/internal/finding"
	"belay/internal/kube"
)

// Objects only reads. Call it after Contract or Restore, when no more such objects can be written.
// The CRDs are final by then, so a failure to look is a warning too.
func Objects(ctx context.Context, c *kube.Client, t crd.Transition) []finding.Finding {
	k := checker{client: c, accepted: t.Accept, server: sync.OnceValues(func() (crdcheck.Server, error) { return crdcheck.ServerOf(ctx, c) })}
	found := make([][]finding.Finding, len(t.Before))
	var running errgroup.Group
	running.SetLimit(crd.ScansAtOnce)
	for i := range t.Before {
		from := &t.Before[i]
		at := slices.IndexFunc(t.Target, func(to crd.CRD) bool { return to.Name == from.Name })
		if at < 0 {
			continue
		}
		running.Go(func() (err error) {
			if found[i], err = k.check(ctx, from, &t.Target[at]); err != nil {
				found[i] = append(found[i], finding.Warn(finding.ObjectsUnreadable, from.Name, crd.Ref(from),
					"Its objects were not checked against its final schema: "+err.Error(), "Check the objects that were written during the run."))
			}
			return nil
		})
	}
	_ = running.Wait() // The errors are in found.
	return finding.Merge(found...)
}

type checker struct {
	client   *kube.Client
	accepted []string
	server   func() (crdcheck.Server, error)
}

// check lists objects only if one of the releases accepts something that the live CRD may not.
func (k checker) check(ctx context.Context, releases ...*crd.CRD) ([]finding.Finding, error) {
	live, err := kube.For[crd.CRD](k.client, kube.CRDs, "").Find(ctx, releases[0].Name)
	if live == nil || err != nil {
		return nil, err
	}
	version := crd.Readable(live)
	looser := slices.DeleteFunc(releases, func(release *crd.CRD) bool {
		return !shape.Stricter(crd.SchemaOf(live, version), crd.SchemaOf(release, nearest(release, version)))
	})
	if len(looser) == 0 {
		return nil, nil
	}
	predictors := sync.OnceValues(func() ([]*crdcheck.Predictor, error) { return k.predictors(version, slices.Insert(looser, 0, live)) })
	var tally crd.Tally
	err = crd.Scan(ctx, k.client, live, version, func(object *unstructured.Unstructured) error {
		all, err := predictors()
		if err == nil {
			tally.Add(crd.ObjectRef(live, object), k.findings(live, newlyBroken(ctx, object, all[0], all[1:]))...)
		}
		return err
	})
	return tally.Findings(), err
}

// nearest returns the version if the release has it, and else the one that it stores.
func nearest(release *crd.CRD, version string) string {
	if crd.Version(release, version) == nil {
		return crd.Storage(release)
	}
	return version
}

func (k checker) predictors(version string, defs []*crd.CRD) ([]*crdcheck.Predictor, error) {
	server, err := k.server()
	all := make([]*crdcheck.Predictor, len(defs))
	for i := 0; i < len(defs) && err == nil; i++ {
		all[i], err = server.Predictor(defs[i], nearest(defs[i], version))
	}
	return all, err
}

// newlyBroken leaves out the fields that both releases refuse, since the run cannot have let those in.
func newlyBroken(ctx context.Context, object *unstructured.Unstructured, live *crdcheck.Predictor, looser []*crdcheck.Predictor) []crdcheck.Violation {
	return slices.DeleteFunc(live.Predict(ctx, object.Object).Violations, func(v crdcheck.Violation) bool {
		return !slices.ContainsFunc(looser, func(release *crdcheck.Predictor) bool {
			return !slices.ContainsFunc(release.Predict(ctx, object.Object).Violations, func(theirs crdcheck.Violation) bool { return theirs.Path == v.Path })
		})
	})
}

// findings leaves out what the user accepted in the plan.
func (k checker) findings(live *crd.CRD, violations []crdcheck.Violation) (found []finding.Finding) {
	for _, v := range violations {
		subject := strings.TrimSuffix(live.Name+":"+v.Path, ":")
		if slices.Contains(k.accepted, finding.ID(finding.ValueInvalid, subject)) || slices.Contains(k.accepted, finding.ID(finding.ValueRetyped, subject)) {
			continue
		}
		found = append(found, finding.Warn(finding.LeftInvalid, subject, crd.Ref(live),
			fmt.Sprintf("Under the installed release, %s %s. These objects are kept as they are, but only the other release accepts them.", cmp.Or(v.Path, "the object"), v.Reason),
			"Correct the objects. Until then, edits to them can fail, and the operator may be unable to read them."))
	}
	return found
}
