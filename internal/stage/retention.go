package stage

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/snapshot"
)

const (
	// keptRecords counts apart the runs that wrote and those that did not, so that idle checks never push out history.
	keptRecords = 20
	// A run that has only planned may be waiting for its next step.
	openFor = 7 * 24 * time.Hour
)

// Prune removes the release's old backups and records. A failure only leaves them for the next run.
func (s *Session) Prune(ctx context.Context) {
	if err := s.prune(ctx); err != nil {
		slog.Warn("Old backups and records were not removed: " + err.Error())
	}
}

func (s *Session) prune(ctx context.Context) error {
	records, err := s.Records.OfRelease(ctx, s.Record.Release)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(records, func(r *record.Record) bool { return r.Run == s.Record.Run }) {
		// It counts, though it is yet to be saved.
		records = slices.Insert(records, 0, s.Record)
	}
	var entries []snapshot.Entry
	for _, r := range records {
		if r.Backup != nil {
			promoted := r.Done(settings.Promote.Name) && r.UndoneBy == "" && r.Undoes == ""
			entries = append(entries, snapshot.Entry{Receipt: *r.Backup, Unfinished: r.Reserved || r.Run == s.Record.Run, Promoted: promoted})
		}
	}
	expired := snapshot.Expired(entries, s.Profile.Backup.Kept())
	seen := map[bool]int{}
	for _, r := range records {
		seen[r.Wrote()]++
		if !s.Settings.PlanOnly && r.Backup != nil && slices.ContainsFunc(expired, func(e snapshot.Entry) bool { return e.Receipt == *r.Backup }) {
			if err := s.dropBackup(ctx, r); err != nil {
				return err
			}
		}
		over := !r.Ended.IsZero() || time.Since(r.Updated) > openFor
		if seen[r.Wrote()] > keptRecords && over && !r.Reserved && r.Backup == nil {
			if err := s.Records.Delete(ctx, r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Session) dropBackup(ctx context.Context, r *record.Record) error {
	owner, err := s.Resume(ctx, r)
	if err != nil {
		return err
	}
	return owner.DropBackup(ctx)
}

// DropBackup deletes the run's backup, and then the record's word of it.
func (s *Session) DropBackup(ctx context.Context) error {
	store, err := s.BackupStore(ctx)
	if err != nil {
		return err
	}
	if err := snapshot.Delete(ctx, store, *s.Record.Backup); err != nil {
		return err
	}
	s.Record.Backup = nil
	return s.Save(ctx)
}
