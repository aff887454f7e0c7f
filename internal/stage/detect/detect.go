// Package detect finds the installed version and the target, pins the target, and opens the run's record.
package detect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"belay/internal/fault"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/stage"
	"belay/internal/verify"
)

// Run is the step. With the ID of a run that exists, it reports what that run pinned and fetches nothing.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	s, err := stage.Open(ctx, values, result)
	if err != nil {
		return err
	}
	defer s.Show()
	id, err := s.NamedRelease()
	if err == nil {
		err = verify.Validate(s.Profile.Checks)
	}
	if err != nil {
		return err
	}
	if s.Record, err = s.FindRecord(ctx, s.Settings.Run); err != nil || s.Record != nil {
		return cmp.Or(err, sameRequest(s))
	}
	origin, err := source.Open(ctx, s.Profile, s.Home.Secret)
	if err != nil {
		return err
	}
	if _, err := s.BackupStore(ctx); err != nil && !s.Settings.ReadOnly {
		return err
	}
	// Input is checked before anything is written, the Lease and another run's rollback included.
	found, err := Look(ctx, s, id, origin)
	if err != nil {
		return err
	}
	settle := func(ctx context.Context, idle *record.Record) error { return settle(ctx, s, idle) }
	return s.Take(ctx, stage.Turn{Release: id, Runs: []string{s.Settings.Run}, Settle: settle}, func(ctx context.Context) error {
		if s.Record, err = s.FindRecord(ctx, s.Settings.Run); err != nil || s.Record != nil {
			return err
		}
		history, err := release.OpenLedger(s.Cluster, id, s.Settings.InventoryNamespace()).History(ctx)
		if err == nil && !found.sawTheSame(history) {
			found, err = Look(ctx, s, id, origin)
		}
		if err != nil {
			return err
		}
		return open(ctx, s, id, found)
	})
}

func request(s *stage.Session) string {
	address, version := strings.TrimRight(s.Profile.Chart+s.Profile.Manifests, "/"), strings.TrimPrefix(s.Profile.Version, "v")
	return fmt.Sprintf("%x", sha256.Sum256([]byte(address+" "+version)))
}

func sameRequest(s *stage.Session) error {
	if s.Record == nil {
		return nil
	}
	if s.Record.Request != request(s) || s.Record.PlanOnly != s.Settings.PlanOnly {
		return fault.BadInput("run %s was begun with other settings, for %s: use a new BELAY_RUN", s.Record.Run, stage.Describe(s.Record))
	}
	slog.Info(fmt.Sprintf("Run %s has pinned its target already: %s", s.Record.Run, stage.Describe(s.Record)))
	return nil
}

func open(ctx context.Context, s *stage.Session, id release.ID, found *Sighting) error {
	if wanted := s.Settings.Digest; wanted != "" && found.Pin.Target != nil && wanted != found.Target.Digest {
		return fault.Blocked("version %s now has the digest %s, not the %s that was asked for: its bytes have changed", found.Target.Version, found.Target.Digest, wanted)
	}
	r := &record.Record{
		Run: s.Settings.Run, Release: id, Operator: s.Settings.Operator, Environment: s.Settings.Environment, PlanOnly: s.Settings.PlanOnly,
		Started: time.Now(), Request: request(s), Installed: found.Installed, Target: found.Target, Head: found.history.Head().Number,
	}
	r.Pass(settings.Detect.Name)
	s.Record = r
	// A list that follows the writes would wait for the API server's cache.
	s.Prune(ctx)
	if found.UpToDate {
		r.End()
		return s.Reach(ctx, record.UpToDate, fmt.Sprintf("release %s has version %s. %s", id, r.Installed.Version, found.Choice.Reason))
	}
	r.Target.Revision = r.Head + 1
	if err := record.Pinned.Put(ctx, s.Records, r, &found.Pin); err != nil {
		return err
	}
	if err := record.UsedProfile.Put(ctx, s.Records, r, s.Profile); err != nil {
		return err
	}
	return s.Reach(ctx, record.Accepted, fmt.Sprintf("run %s is recorded: %s, pinned as %s", r.Run, stage.Describe(r), r.Target.Digest))
}
