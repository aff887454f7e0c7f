// Package promote makes a verified version permanent.
package promote

import (
	"context"
	"fmt"
	"log/slog"

	"belay/internal/change"
	"belay/internal/crd"
	"belay/internal/crd/recheck"
	"belay/internal/settings"
	"belay/internal/stage"
	"belay/internal/stage/converge"
)

// Run is the step.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	return stage.Continue(ctx, settings.Promote, values, result, Act)
}

// Act finishes the CRD changes, deletes what the user agreed to lose, and frees the release.
func Act(ctx context.Context, s *stage.Session) error {
	plan, err := s.Plan(ctx)
	if err != nil {
		return err
	}
	if err := converge.StillApplied(ctx, s, plan); err != nil {
		return err
	}
	report, err := crd.Contract(ctx, s.Cluster, s.Transition(plan))
	s.ReportCRDs(report)
	if err != nil {
		return err
	}
	s.Note(recheck.Objects(ctx, s.Cluster, s.Transition(plan))...)
	if err := converge.Sweep(ctx, s, change.Forward(s.Record, plan), change.Stateful); err != nil {
		return err
	}
	s.Prune(ctx)
	s.Record.End()
	slog.Info(fmt.Sprintf("Promoted %s, as %s", stage.Describe(s.Record), s.Record.State))
	return nil
}
