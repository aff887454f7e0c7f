package converge

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/stage"
	"belay/internal/verify"
)

const (
	// observed is how things stood at plan time. surveyed adds the profile's checks, just before the release is written.
	observed record.Attachment[verify.Baseline] = "observed"
	surveyed record.Attachment[verify.Baseline] = "baseline"
)

func subject(s *stage.Session, side *record.Side) verify.Subject {
	r := s.Record
	return verify.Subject{
		Run: r.Run, Release: r.Release.Name, Namespace: r.Release.Namespace, Objects: side.Objects, CRDs: side.CRDNames(), Tests: side.Hooks,
		Checks: s.Profile.Checks, Policy: s.Profile.RollingUpdate, Accept: s.Profile.Accept, Timeout: s.Settings.Timeout,
		Home: s.Home.Client, HomeNamespace: s.Home.Namespace,
	}
}

// Observe records how the installed operator fares, without writing to anything but the record.
func Observe(ctx context.Context, s *stage.Session, plan *record.Plan, overheard *verify.Overheard) error {
	if s.Settings.PlanOnly {
		return nil
	}
	installed := subject(s, &plan.From)
	installed.Overheard = overheard
	baseline, err := verify.Observe(ctx, s.Cluster, installed)
	if err != nil {
		return err
	}
	return observed.Put(ctx, s.Records, s.Record, &baseline)
}

// Survey records, once, how the installed operator fares under the profile's checks.
func Survey(ctx context.Context, s *stage.Session, plan *record.Plan) error {
	if surveyed.In(s.Record) {
		return nil
	}
	before, err := observed.Get(ctx, s.Records, s.Record)
	if err != nil {
		return err
	}
	baseline, err := verify.Rehearse(ctx, s.Cluster, subject(s, &plan.From), *before)
	if err != nil {
		return err
	}
	if err := surveyed.Put(ctx, s.Records, s.Record, &baseline); err != nil {
		return err
	}
	return s.Save(ctx)
}

// unreadyNodes excuses nothing if the baseline cannot be read, since that is no reason to give a rollback up.
func unreadyNodes(ctx context.Context, s *stage.Session) map[kube.Ref][]string {
	baseline, err := observed.Get(ctx, s.Records, s.Record)
	if err != nil {
		slog.Warn("Nodes that were at fault before the run are waited for too: " + err.Error())
		return nil
	}
	return baseline.UnreadyNodes()
}

// Prove shows that one side of the plan works, and notes what it saw.
func Prove(ctx context.Context, s *stage.Session, side *record.Side, returning bool, soak time.Duration) (verify.Report, error) {
	source := surveyed
	if !source.In(s.Record) {
		source = observed
	}
	baseline, err := source.Get(ctx, s.Records, s.Record)
	if err != nil {
		return verify.Report{}, err
	}
	about := subject(s, side)
	about.Returning = returning
	report, err := verify.Prove(ctx, s.Cluster, about, *baseline, soak)
	// Advice on how to earn service-verified is of no use on the way back.
	s.Note(slices.DeleteFunc(report.Findings, func(f finding.Finding) bool { return returning && f.Kind() == finding.Unverified })...)
	s.Keep(report.Logs)
	return report, err
}

// Tidy removes the run's canaries and check Jobs, on a path that has failed already.
func Tidy(ctx context.Context, s *stage.Session, side *record.Side) {
	if err := verify.Cleanup(ctx, s.Cluster, subject(s, side)); err != nil {
		slog.Warn("The run's canaries were not all removed: " + err.Error())
	}
}

// StillApplied fails if someone else has moved the release on, or has put its objects back.
func StillApplied(ctx context.Context, s *stage.Session, plan *record.Plan) error {
	history, err := s.Ledger().History(ctx)
	if err != nil {
		return err
	}
	if head := history.Head(); head.Number != s.Record.Target.Revision || head.Status != release.Deployed {
		return fmt.Errorf("release %s is at revision %d (%s), not at this run's revision %d: someone else has changed it",
			s.Record.Release, head.Number, head.Status, s.Record.Target.Revision)
	}
	set := change.Forward(s.Record, plan)
	for _, pair := range set.Pairs {
		if len(release.Images(pair.Target)) == 0 {
			continue
		}
		live, err := s.Cluster.Find(ctx, pair.Ref())
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		d, err := set.Decide(pair, live)
		if err != nil {
			return err
		}
		for _, drift := range d.Reverted {
			// An autoscaler may come to the old number by chance.
			if drift.Path != "spec.replicas" {
				return fmt.Errorf("%s has put %s of %s back to its old value", drift.Managers[0], drift.Path, kube.RefOf(live))
			}
		}
	}
	return nil
}
