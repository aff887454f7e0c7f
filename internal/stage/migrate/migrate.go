// Package migrate brings CRDs to a state that both the old and the new operator can work with.
package migrate

import (
	"context"
	"slices"

	"belay/internal/crd"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/stage"
)

// Run is the step. With BELAY_CRDS it moves those CRDs' objects to their storage versions, with no release.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	if len(values.CRDs) == 0 {
		return stage.Continue(ctx, settings.CRDMigrate, values, result, Act)
	}
	s, err := stage.Connect(ctx, values, result)
	if err != nil {
		return err
	}
	report, err := crd.Migrate(ctx, s.Cluster, s.Settings.CRDs, s.Settings.Concurrency, s.Settings.Accept...)
	result.State, result.Findings, report.Findings = record.Converged, report.Findings, nil
	result.CRDs = &report
	return err
}

// Act expands the plan's CRDs.
func Act(ctx context.Context, s *stage.Session) error {
	plan, err := s.Plan(ctx)
	if err != nil {
		return err
	}
	transition := s.Transition(plan)
	routes, err := transition.Routes()
	if err != nil || !slices.ContainsFunc(routes, transition.Changes) {
		return err
	}
	if err := s.Intend(ctx); err != nil {
		return err
	}
	report, err := crd.Expand(ctx, s.Cluster, transition)
	s.ReportCRDs(report)
	return err
}
