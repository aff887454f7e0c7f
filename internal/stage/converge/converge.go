// Package converge is what going forward and going back share: writing a set, waiting for it, and proving that it works.
package converge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
	"belay/internal/stage"
	"belay/internal/workload"
)

// A webhook or a policy takes a moment to catch up with the pods or objects behind it.
const admissionLag = 20 * time.Second

// Move is one direction of a run.
type Move struct {
	Set *change.Set
	// Objects are those that must converge.
	Objects   []*unstructured.Unstructured
	Returning bool
	// Applied is called once every write has landed.
	Applied func(ctx context.Context, written []kube.Ref) error
	// Alongside runs while the workloads roll, since each may be waiting for the other.
	Alongside func(context.Context) error
}

// Do writes the set, prunes what may stand in the way, and waits until the workloads have converged.
// A write that admission refuses is tried again meanwhile, since the webhook may be among the workloads.
func (m Move) Do(ctx context.Context, s *stage.Session) (evidence []string, err error) {
	first, refused := m.Set.Write(ctx, s.Cluster, m.Set.Pairs)
	// A rollback goes on past an object that is refused, to put back all that it can.
	if refused != nil && (!m.Returning || ctx.Err() != nil || kube.Unreachable(refused)) {
		return nil, refused
	}
	defer func() { err = errors.Join(refused, err) }()
	unwritten := change.Index(nil)
	early := []change.Fate{change.Gatekeeper, change.Runner}
	for _, pair := range first.Deferred {
		unwritten[pair.Ref().Identity()] = pair.Target
		// The old pods stay until their successors exist.
		if len(release.Images(pair.Target)) > 0 {
			early = early[:1]
		}
	}
	written := slices.DeleteFunc(slices.Clone(m.Objects), func(object *unstructured.Unstructured) bool { return unwritten[kube.RefOf(object).Identity()] != nil })
	if _, err = m.Set.Prune(ctx, s.Cluster, early...); err == nil && first.Reason == nil {
		err = m.Applied(ctx, first.Written)
	}
	if err != nil {
		return nil, err
	}

	var report workload.Report
	var late []kube.Ref
	rolled := make(chan struct{})
	group, rolling := errgroup.WithContext(ctx)
	group.Go(func() error { return m.Alongside(rolling) })
	group.Go(func() (err error) {
		if report, err = m.await(rolling, s, written); err == nil {
			close(rolled)
		}
		return err
	})
	group.Go(func() (err error) {
		late, err = m.retry(rolling, s, &first, rolled)
		return err
	})
	if err = group.Wait(); err != nil && first.Reason != nil && !errors.Is(err, first.Reason) {
		err = fmt.Errorf("%w; not written: %s", err, first.Reason.Error())
	}
	if err == nil && len(late) > 0 {
		s.Note(writtenLate(late)...)
		if _, err = m.Set.Prune(ctx, s.Cluster, change.Runner); err == nil {
			err = m.Applied(ctx, slices.Concat(first.Written, late))
		}
		if err == nil {
			report, err = m.await(ctx, s, m.Objects)
		}
	}
	s.Note(report.Findings...)
	s.Keep(report.Logs)
	return report.Evidence, err
}

func (m Move) await(ctx context.Context, s *stage.Session, objects []*unstructured.Unstructured) (workload.Report, error) {
	return workload.Await(ctx, s.Cluster, objects, workload.Options{
		Policy: s.Profile.RollingUpdate, Timeout: s.Settings.Timeout, Since: s.Record.FirstWrite, Returning: m.Returning, Accept: s.Profile.Accept,
		UnreadyNodes: unreadyNodes(ctx, s),
	})
}

// retry keeps waiting up to date with what is still deferred, and why.
func (m Move) retry(ctx context.Context, s *stage.Session, waiting *change.Outcome, rolled <-chan struct{}) (late []kube.Ref, err error) {
	if waiting.Reason != nil {
		slog.Info("Trying again while the workloads roll: " + waiting.Reason.Error())
	}
	var giveUp <-chan time.Time
	for len(waiting.Deferred) > 0 {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-giveUp:
			return nil, waiting.Reason
		case <-rolled:
			rolled, giveUp = nil, time.After(min(admissionLag, s.Settings.Timeout))
		case <-time.After(300 * time.Millisecond):
		}
		again, err := m.Set.Write(ctx, s.Cluster, waiting.Deferred)
		if err != nil {
			return nil, err
		}
		for _, pair := range waiting.Deferred {
			if !slices.ContainsFunc(again.Deferred, func(still change.Pair) bool { return still.Ref() == pair.Ref() }) {
				late = append(late, pair.Ref())
			}
		}
		waiting.Deferred, waiting.Reason = again.Deferred, again.Reason
	}
	return late, nil
}

func writtenLate(late []kube.Ref) []finding.Finding {
	var findings []finding.Finding
	for _, ref := range late {
		if name := ref.String(); ref.Kind == "ConfigMap" || ref.Kind == "Secret" {
			findings = append(findings, finding.Warn(finding.WrittenLate, name, name,
				name+" could be written only after the pods had begun to roll, so they may have started with its former content.",
				"Restart the pods that read it only at start."))
		}
	}
	return findings
}

// Sweep deletes the removals with the given fates, and notes what stays.
func Sweep(ctx context.Context, s *stage.Session, set *change.Set, fates ...change.Fate) error {
	removals, err := set.Prune(ctx, s.Cluster, fates...)
	for _, removal := range removals {
		if removal.Fate == change.Spared || removal.Fate == change.Kept {
			name := kube.RefOf(removal.Live).String()
			s.Note(finding.Info(finding.LeftInPlace, name, name, name+" is no longer part of the release. It may hold data, so it stays."))
		}
	}
	return err
}
