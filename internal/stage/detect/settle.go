package detect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/stage"
	"belay/internal/stage/promote"
	"belay/internal/stage/rollback"
	"belay/internal/stage/smoke"
)

// settle ends a run that was left unfinished. One that had converged and had met no failure is verified and promoted;
// any other is rolled back.
func settle(ctx context.Context, s *stage.Session, idle *record.Record) error {
	id := finding.ID(finding.UnsettledRun, idle.Run)
	if slices.Contains(s.Profile.Accept, id) {
		slog.Warn("Leaving run " + idle.Run + " as it stands, as accepted")
		idle.End()
		return s.Records.Save(ctx, idle)
	}
	slog.Info(fmt.Sprintf("Settling run %s, which stopped while upgrading %s", idle.Run, stage.Describe(idle)))
	other, err := s.Resume(ctx, idle)
	if err == nil {
		if promising(idle) && finish(ctx, other) {
			return nil
		}
		err = rollback.Perform(ctx, other)
	}
	if err == nil || errors.Is(err, rollback.ErrOvertaken) || ctx.Err() != nil {
		return ctx.Err()
	}
	s.Result.Findings = []finding.Finding{finding.Block(finding.UnsettledRun, idle.Run, idle.Release.String(),
		fmt.Sprintf("Run %s is unfinished, and rolling it back failed: %v", idle.Run, err),
		"Mend the cause and start again, or accept this finding to go on from the cluster as it is.")}
	return fault.Blocked("run %s is unfinished and could not be rolled back: mend that, or accept %s. The cause: %s", idle.Run, id, err.Error())
}

func promising(r *record.Record) bool {
	return r.Done(settings.Apply.Name) && r.Step(settings.Rollback.Name) == nil && r.State == r.Highest()
}

func finish(ctx context.Context, s *stage.Session) bool {
	err := s.Advance(ctx, settings.SmokeTest, smoke.Act)
	if err == nil {
		err = s.Advance(ctx, settings.Promote, promote.Act)
	}
	if err != nil {
		slog.Warn(err.Error())
	}
	return err == nil
}
