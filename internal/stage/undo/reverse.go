package undo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"belay/internal/change"
	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/snapshot"
	"belay/internal/source"
	"belay/internal/stage"
	"belay/internal/stage/apply"
	"belay/internal/stage/backup"
	"belay/internal/stage/migrate"
	"belay/internal/stage/plan"
	"belay/internal/stage/promote"
	"belay/internal/stage/rollback"
	"belay/internal/stage/smoke"
)

// reverse undoes the session's promoted run with a whole stage, under the given ID. If that fails it is rolled back in turn.
func reverse(ctx context.Context, original *stage.Session, run string) error {
	undone, store, err := wayBackOf(ctx, original)
	if err != nil {
		return err
	}
	s := *original
	// Going back runs the hooks for going back, and does not soak.
	s.Profile, s.Settings.Soak = new(*original.Profile), 0
	s.Profile.Hooks = profile.Hooks{BeforeApply: original.Profile.Hooks.BeforeRollback, AfterApply: original.Profile.Hooks.AfterRollback}
	if s.Record, err = open(ctx, &s, original.Record, run); err != nil {
		return err
	}
	promoted := original.Record
	defer func() { original.Record = s.Record }()

	restore := func(ctx context.Context, scope snapshot.Scope) error {
		return rollback.RestoreValues(ctx, &s, store, *promoted.Backup, undone, snapshot.Options{Scope: scope, Ended: promoted.Ended})
	}
	acts := []stage.Act{
		func(ctx context.Context, s *stage.Session) error {
			return planBack(ctx, s, undone, store, *promoted.Backup)
		},
		backup.Act, migrate.Act, apply.Act,
		func(ctx context.Context, s *stage.Session) error {
			// The old operator may need its values to pass. Some fit only once the CRDs are the old ones again.
			if err := restore(ctx, snapshot.ValuesOnly); err != nil {
				slog.Warn("Not all values are back yet, so Belay tries again after promote: " + err.Error())
			}
			return smoke.Act(ctx, s)
		},
		promote.Act,
	}
	for i, definition := range settings.Upgrade()[1:] {
		if err := s.Advance(ctx, definition, acts[i]); err != nil {
			if ctx.Err() != nil || s.Record.State == record.RolledBack {
				return err
			}
			s.Profile.Hooks = profile.Hooks{}
			if s.Record.Wrote() {
				slog.Warn(fmt.Sprintf("Going back failed, so Belay returns to %s: %v", s.Record.Installed.Version, err))
			}
			return errors.Join(err, rollback.Perform(ctx, &s))
		}
	}
	if err := restore(ctx, snapshot.Everything); err != nil {
		return err
	}
	evidence := fmt.Sprintf("run %s has undone run %s: %s is back at version %s", run, promoted.Run, promoted.Release, promoted.Installed.Version)
	if err := s.Reach(ctx, record.RolledBack, evidence); err != nil {
		return err
	}
	s.Notify(ctx, string(record.RolledBack))
	promoted.UndoneBy = run
	promoted.Reach(record.RolledBack, []string{evidence})
	return original.Save(ctx)
}

func wayBackOf(ctx context.Context, s *stage.Session) (*record.Plan, snapshot.Store, error) {
	if s.Record.Backup == nil {
		return nil, snapshot.Store{}, fault.Blocked("the backup of run %s has expired, so there is no way back from it", s.Record.Run)
	}
	plan, err := s.Plan(ctx)
	if err != nil {
		return nil, snapshot.Store{}, err
	}
	store, err := s.BackupStore(ctx)
	return plan, store, err
}

// open returns the record of the reversing run, which a retry finds again.
func open(ctx context.Context, s *stage.Session, promoted *record.Record, run string) (*record.Record, error) {
	r, err := s.Records.Find(ctx, run, promoted.Release)
	if r != nil && r.Undoes != promoted.Run {
		return nil, fault.BadInput("run %s exists already and does something else: use a new BELAY_RUN", run)
	}
	if r != nil || err != nil {
		return r, err
	}
	history, err := s.Ledger().History(ctx)
	if err != nil {
		return nil, err
	}
	entry, _ := history.Deployed()
	deployed, err := s.Ledger().Load(ctx, entry.Number)
	if err != nil {
		return nil, err
	}
	r = &record.Record{
		Run: run, Release: promoted.Release, Operator: promoted.Operator, Environment: promoted.Environment, Undoes: promoted.Run,
		Started: time.Now(), Head: history.Head().Number, Target: promoted.Installed,
	}
	r.Installed.Revision, r.Target.Revision = entry.Number, r.Head+1
	if r.Installed.Metadata, err = deployed.Metadata(); err != nil {
		return nil, err
	}
	if !source.Same(r.Installed.Version, promoted.Target.Version) {
		return nil, fault.Blocked("run %s installed version %s, and %s has %s by now: undo the later change first",
			promoted.Run, promoted.Target.Version, r.Release, r.Installed.Version)
	}
	r.Pass(settings.Detect.Name)
	r.Reach(record.Accepted, []string{fmt.Sprintf("run %s is recorded: it undoes run %s", run, promoted.Run)})
	if err := record.UsedProfile.Put(ctx, s.Records, r, s.Profile); err != nil {
		return nil, err
	}
	return r, s.Records.Save(ctx, r)
}

// planBack plans towards the side that an earlier plan left, with the hand edits that its backup shows.
func planBack(ctx context.Context, s *stage.Session, undone *record.Plan, store snapshot.Store, receipt snapshot.Receipt) error {
	saved, err := snapshot.ReleaseObjects(ctx, store, receipt)
	if err != nil {
		return err
	}
	draft, err := plan.Begin(ctx, s)
	if err != nil {
		return err
	}
	draft.Plan.To = undone.From
	draft.Plan.To.Objects = change.Recalled(undone, saved)
	if name := s.Record.Release.String(); !release.SameValues(draft.Plan.From.Revision.Values, undone.To.Revision.Values) {
		draft.Note(finding.Block(finding.ValuesChangedSince, s.Record.Undoes, name,
			fmt.Sprintf("The values of %s have been changed since run %s, and going back would drop those changes.", name, s.Record.Undoes),
			"Accept this finding, and set them again afterwards. `helm get values` shows them."))
	}
	draft.SetRevision(undone.From.Revision)
	return draft.Finish(ctx)
}
