// Package undo is the rollback step: it finds the run to take back, and the way to do so.
//
// An unfinished run is rolled back. A promoted one is undone by a stage of its own, whose target is what that run replaced.
package undo

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"belay/internal/fault"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/snapshot"
	"belay/internal/stage"
	"belay/internal/stage/rollback"
)

const last = "last"

// Run is the step.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	s, err := stage.Connect(ctx, values, result)
	if err != nil {
		return err
	}
	// A profile that has become unreadable must not stand in the way: the record has the one that the run used.
	unreadable := s.LoadProfile(ctx)
	if unreadable != nil && s.Settings.Undo == last {
		return unreadable
	}
	subject, err := find(ctx, s)
	if err != nil {
		return err
	}
	if subject == nil {
		slog.Info(fmt.Sprintf("Run %s has no record, so it changed nothing: there is nothing to roll back", s.Settings.Run))
		result.State = record.Failed
		return nil
	}
	s.Record = subject
	defer s.Show()
	if !subject.Wrote() && !subject.Reserved && subject.Step(settings.Backup.Name) == nil && !subject.Ended.IsZero() {
		slog.Info(fmt.Sprintf("Run %s changed nothing: there is nothing to roll back", subject.Run))
		return nil
	}
	// The run itself owns the ID when it is asked to undo itself after its promotion.
	own := s.Settings.Run
	if own == "" || own == subject.Run {
		own = subject.Run + ".undo"
	}
	return s.Take(ctx, stage.Turn{Release: subject.Release, Runs: []string{subject.Run, own}}, func(ctx context.Context) error {
		if err := s.Reload(ctx); err != nil {
			return err
		}
		if err := useRecordedProfile(ctx, s, unreadable == nil); err != nil {
			return err
		}
		switch r := s.Record; {
		case r.State == record.RolledBack && r.Undoes == "" && s.Settings.Recreate:
			return recreate(ctx, s)
		case r.State == record.RolledBack:
			slog.Info(fmt.Sprintf("Run %s has been rolled back already: nothing to do. To undo an earlier run, give its ID as BELAY_UNDO", r.Run))
			return nil
		case r.Done(settings.Promote.Name):
			return reverse(ctx, s, own)
		default:
			return rollback.Perform(ctx, s)
		}
	})
}

func find(ctx context.Context, s *stage.Session) (*record.Record, error) {
	if s.Settings.Undo == "" {
		return s.FindRecord(ctx, s.Settings.Run)
	}
	// A retry must go on with the run that it chose, whatever is the last one by now.
	if s.Settings.Run != "" {
		own, err := s.FindRecord(ctx, s.Settings.Run)
		if err != nil {
			return nil, err
		}
		if own != nil && own.Undoes != "" {
			return s.Records.Find(ctx, own.Undoes, own.Release)
		}
	}
	if s.Settings.Undo != last {
		named, err := s.FindRecord(ctx, s.Settings.Undo)
		if named == nil && err == nil {
			err = fault.BadInput("there is no record of run %s in namespace %s", s.Settings.Undo, s.Records.Namespace)
		}
		return named, err
	}
	id, err := s.NamedRelease()
	if err != nil {
		return nil, err
	}
	records, err := s.Records.OfRelease(ctx, id)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(records, func(r *record.Record) bool { return r.Wrote() && r.Undoes == "" }); at >= 0 {
		return records[at], nil
	}
	return nil, fault.BadInput("no run has changed release %s, so there is none to undo", id)
}

// useRecordedProfile goes by the profile that the run used, with today's checks and hooks if one is given:
// a check that was wrong can then be mended, while the backup is still sought where it was put.
func useRecordedProfile(ctx context.Context, s *stage.Session, currentIsReadable bool) error {
	recorded, err := s.Resume(ctx, s.Record)
	if err != nil {
		return err
	}
	p := recorded.Profile
	p.Accept = slices.Concat(p.Accept, s.Settings.Accept)
	if currentIsReadable && s.Settings.Operator+s.Settings.Profile != "" {
		p.Checks, p.Hooks, p.Accept = s.Profile.Checks, s.Profile.Hooks, slices.Concat(p.Accept, s.Profile.Accept)
	}
	s.Profile = p
	return nil
}

// recreate brings back what a finished rollback had only listed as deleted.
func recreate(ctx context.Context, s *stage.Session) error {
	plan, store, err := wayBackOf(ctx, s)
	if err != nil {
		return err
	}
	if err := rollback.RestoreValues(ctx, s, store, *s.Record.Backup, plan, snapshot.Options{Scope: snapshot.DeletedOnly}); err != nil {
		return err
	}
	return s.Save(ctx)
}
