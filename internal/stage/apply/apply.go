// Package apply writes the planned revision, and waits until it converges or provably cannot.
package apply

import (
	"context"
	"fmt"

	"belay/internal/change"
	"belay/internal/crd"
	"belay/internal/hook"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/stage"
	"belay/internal/stage/converge"
)

// Run is the step.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	return stage.Continue(ctx, settings.Apply, values, result, Act)
}

// Act makes one revision, however often it is repeated.
func Act(ctx context.Context, s *stage.Session) error {
	plan, err := s.Plan(ctx)
	if err != nil {
		return err
	}
	// The baseline's canaries are writes that a rollback must clear away.
	if err := s.Intend(ctx); err != nil {
		return err
	}
	if err := converge.Survey(ctx, s, plan); err != nil {
		return err
	}
	if err := s.RunHooks(ctx, "before-apply", s.Profile.Hooks.BeforeApply); err != nil {
		return err
	}
	ledger, number := s.Ledger(), s.Record.Target.Revision
	if err := ledger.Append(ctx, plan.To.Revision, s.Record.Run, kube.Write{}); err != nil {
		return err
	}
	evidence, err := write(ctx, s, plan)
	if err != nil {
		s.FailRevision(ctx, number, "Upgrade", err)
		return err
	}
	description := "Upgrade complete"
	if s.Record.Undoes != "" {
		description = "Rollback of Belay run " + s.Record.Undoes
	}
	if err := ledger.Deploy(ctx, number, fmt.Sprintf("%s (Belay run %s)", description, s.Record.Run)); err != nil {
		return err
	}
	if err := s.Reach(ctx, record.Converged, evidence...); err != nil {
		return err
	}
	return s.RunHooks(ctx, "after-apply", s.Profile.Hooks.AfterApply)
}

func write(ctx context.Context, s *stage.Session, plan *record.Plan) ([]string, error) {
	r := s.Record
	if err := s.Ledger().Begin(ctx, r.Target.Revision, r.Run); err != nil {
		return nil, err
	}
	before, after := release.Events(r.Undoes != "")
	if err := hook.RunChartHooks(ctx, s.Cluster, s, r.Run, before, plan.To.Hooks, s.Settings.Timeout); err != nil {
		return nil, err
	}
	set := change.Forward(r, plan)
	evidence, err := converge.Move{
		Set: set, Objects: plan.To.Objects,
		Applied: func(ctx context.Context, written []kube.Ref) error {
			if r.Reached(record.Applied) {
				return nil
			}
			return s.Reach(ctx, record.Applied, fmt.Sprintf("revision %d is stored, and the API server returns %d objects with this run's mark: %v",
				r.Target.Revision, len(written), written[:min(len(written), 10)]))
		},
		Alongside: func(ctx context.Context) error { return crd.Handover(ctx, s.Cluster, s.Transition(plan)) },
	}.Do(ctx, s)
	if err == nil {
		err = converge.Sweep(ctx, s, set, change.Passive)
	}
	if err != nil {
		return nil, err
	}
	return evidence, hook.RunChartHooks(ctx, s.Cluster, s, r.Run, after, plan.To.Hooks, s.Settings.Timeout)
}
