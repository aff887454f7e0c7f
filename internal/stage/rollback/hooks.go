package rollback

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"belay/internal/finding"
	"belay/internal/hook"
	"belay/internal/profile"
	"belay/internal/release"
	"belay/internal/stage"
)

func profileHooks(ctx context.Context, s *stage.Session, phase string, hooks []profile.Hook) error {
	return unlessAccepted(s, phase, s.RunHooks(ctx, phase, hooks))
}

func chartHooks(ctx context.Context, s *stage.Session, event string, hooks []release.Hook) error {
	return unlessAccepted(s, event, hook.RunChartHooks(ctx, s.Cluster, s, s.Record.Run, event, hooks, s.Settings.Timeout))
}

// unlessAccepted lets a person go on past a hook that failed. It never runs twice, so it would otherwise bar the way back for good.
func unlessAccepted(s *stage.Session, phase string, err error) error {
	if _, failed := errors.AsType[*hook.Failure](err); !failed {
		return err
	}
	f := finding.Block(finding.RollbackHookFailed, phase, s.Record.Release.String(), fmt.Sprintf("A %s hook failed.", phase),
		"Do its work by hand, then roll back again and accept this finding.")
	s.Note(f)
	if slices.Contains(s.Profile.Accept, f.ID) {
		return nil
	}
	return err
}
