package plan

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/crd"
	"belay/internal/crdcheck"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/preflight"
	"belay/internal/record"
	"belay/internal/rollout/depend"
	"belay/internal/source"
	"belay/internal/stage/converge"
	"belay/internal/verify"
	"belay/internal/workload"
)

// check runs every check against the cluster, side by side.
func (d *Draft) check(ctx context.Context) error {
	if err := d.pairCRDs(ctx); err != nil {
		return err
	}
	s := d.session
	transition := s.Transition(d.Plan)
	objects := &preflight.Check{Cluster: s.Cluster, Run: s.Record, Plan: d.Plan, ReadOnly: s.Settings.ReadOnly, Reshaped: d.reshaped()}
	overheard := verify.NewOverheard()
	checks := []func(context.Context) ([]finding.Finding, error){
		objects.Objects,
		func(ctx context.Context) ([]finding.Finding, error) {
			return objects.History(ctx, s.Ledger(), d.history)
		},
		func(ctx context.Context) ([]finding.Finding, error) {
			return objects.Stranded(ctx, crd.Unserved(transition))
		},
		func(ctx context.Context) ([]finding.Finding, error) {
			return objects.Images(ctx, d.imageLookup(ctx)), nil
		},
		func(ctx context.Context) ([]finding.Finding, error) {
			defer overheard.Close()
			return crdcheck.Check(ctx, s.Cluster, transition, crdcheck.Options{
				Rendered: d.Plan.To.Objects, Installed: d.Plan.From.Objects, ReadOnly: s.Settings.ReadOnly, Listen: overheard.Listen,
			})
		},
		func(ctx context.Context) ([]finding.Finding, error) {
			return workload.Assess(ctx, s.Cluster, withCRDs(&d.Plan.From), withCRDs(&d.Plan.To), s.Profile.RollingUpdate)
		},
		func(ctx context.Context) ([]finding.Finding, error) { return depend.Check(ctx, s, d.Plan) },
		func(ctx context.Context) ([]finding.Finding, error) {
			return nil, converge.Observe(ctx, s, d.Plan, overheard)
		},
	}
	results := make([][]finding.Finding, len(checks))
	group, ctx := errgroup.WithContext(ctx)
	for i, check := range checks {
		group.Go(func() (err error) {
			results[i], err = check(ctx)
			return err
		})
	}
	err := group.Wait()
	d.Note(slices.Concat(results...)...)
	return err
}

// imageLookup asks with the source's login, which often serves the images too.
func (d *Draft) imageLookup(ctx context.Context) preflight.ImageLookup {
	s := d.session
	if s.Profile.Secret != "" {
		if origin, err := source.Open(ctx, s.Profile, s.Home.Secret); err == nil {
			return origin.ImageExists
		}
	}
	return func(ctx context.Context, image string) (found, known bool) {
		return source.ImageExists(ctx, image, s.Profile.PlainHTTP)
	}
}

func withCRDs(side *record.Side) []*unstructured.Unstructured {
	return slices.Concat(side.Objects, side.CRDObjects())
}

// replacements returns the objects whose replacement the user has accepted, and that hold no data.
func replacements(plan *record.Plan, findings []finding.Finding) []string {
	var identities []string
	for _, object := range plan.To.Objects {
		ref := kube.RefOf(object)
		accepted := func(f finding.Finding) bool {
			return f.Accepted && f.ID == finding.ID(finding.ImmutableField, ref.String())
		}
		if slices.ContainsFunc(findings, accepted) && !change.HoldsData(object) {
			identities = append(identities, ref.Identity())
		}
	}
	return identities
}
