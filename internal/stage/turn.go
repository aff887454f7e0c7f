package stage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"belay/internal/fault"
	"belay/internal/lease"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
)

// Turn is a claim on a release.
type Turn struct {
	Release release.ID
	// Runs are those whose reservations are no obstacle.
	Runs []string
	// Settle, if set, ends a run that has reserved the release and gone idle.
	Settle func(context.Context, *record.Record) error
}

// LeaseName names the Lease on a release.
func LeaseName(id release.ID) string { return "belay-" + id.Key() }

// Take waits until no other run holds or reserves the release, then calls work. All that the session writes
// meanwhile is fenced by the Lease, and work's context ends if the Lease is lost.
func (s *Session) Take(ctx context.Context, turn Turn, work func(context.Context) error) error {
	// A record that exists shows that its namespace does.
	if s.Record == nil {
		if err := s.Records.Prepare(ctx); err != nil {
			return fmt.Errorf("making the namespace %s: %s", s.Records.Namespace, err.Error())
		}
	}
	if s.Settings.PlanOnly {
		return work(ctx)
	}
	waiting, cancel := context.WithTimeout(ctx, s.Settings.Timeout)
	defer cancel()
	for {
		// Only a look under the Lease counts. One before it would cost 100 ms, by which the API server spaces out fresh lists.
		rival, err := s.holding(ctx, waiting, turn, work)
		if rival == nil || err != nil {
			return err
		}
		if err := s.outwait(ctx, waiting, turn, rival); err != nil {
			return err
		}
	}
}

// outwait leaves the Lease to the rival's steps, and returns once no run is in the way that could not be settled.
func (s *Session) outwait(ctx, waiting context.Context, turn Turn, rival *record.Record) (err error) {
	slog.Info(fmt.Sprintf("Waiting for run %s, which is upgrading %s", rival.Run, Describe(rival)))
	for rival != nil && !s.settles(turn, rival) {
		select {
		case <-waiting.Done():
			return fault.Blocked("run %s has not finished with release %s. Once it has been idle for %s, the next run settles it",
				rival.Run, turn.Release, s.Settings.SettleAfter)
		case <-time.After(500 * time.Millisecond):
		}
		rival, err = s.rival(ctx, turn)
	}
	return err
}

// holding returns the rival, without calling work, if one turns out to be alive.
func (s *Session) holding(ctx, waiting context.Context, turn Turn, work func(context.Context) error) (*record.Record, error) {
	held, err := lease.Acquire(waiting, s.Cluster, s.Records.Namespace, LeaseName(turn.Release), s.Result.Step+" of run "+s.Settings.Run)
	if errors.Is(err, lease.ErrHeld) {
		return nil, fault.Blocked("%w, which has not finished with release %s", err, turn.Release)
	}
	if err != nil {
		return nil, err
	}
	defer held.Release()
	s.Cluster.Fence = held.Fence
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(held.Held(), func() { cancel(context.Cause(held.Held())) })()

	for {
		rival, err := s.rival(ctx, turn)
		switch {
		case err != nil:
			return nil, err
		case rival == nil:
			return nil, work(ctx)
		case !s.settles(turn, rival):
			return rival, nil
		}
		if err := turn.Settle(ctx, rival); err != nil {
			return nil, err
		}
	}
}

func (s *Session) rival(ctx context.Context, turn Turn) (*record.Record, error) {
	reserving, err := s.Records.Reserving(ctx, turn.Release)
	if at := slices.IndexFunc(reserving, func(r *record.Record) bool { return !slices.Contains(turn.Runs, r.Run) }); at >= 0 {
		return reserving[at], nil
	}
	return nil, err
}

func (s *Session) settles(turn Turn, rival *record.Record) bool {
	lastResort := rival.Step(settings.Rollback.Name)
	gaveUp := lastResort != nil && lastResort.Error != ""
	return turn.Settle != nil && (gaveUp || time.Since(rival.Updated) >= s.Settings.SettleAfter)
}
