// Package smoke proves that the upgraded operator does its job.
package smoke

import (
	"context"

	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/stage"
	"belay/internal/stage/converge"
)

// Run is the step.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	return stage.Continue(ctx, settings.SmokeTest, values, result, Act)
}

// Act checks the operator and watches it through the soak. Only the profile's own checks earn service-verified.
func Act(ctx context.Context, s *stage.Session) error {
	plan, err := s.Plan(ctx)
	if err != nil {
		return err
	}
	report, err := converge.Prove(ctx, s, &plan.To, s.Record.Undoes != "", s.Settings.Soak)
	if err == nil {
		err = keptValues(ctx, s, plan)
	}
	if err == nil {
		err = converge.StillApplied(ctx, s, plan)
	}
	if err != nil {
		return err
	}
	if report.Verified {
		return s.Reach(ctx, record.ServiceVerified, report.Evidence...)
	}
	s.Corroborate(report.Evidence)
	return nil
}
