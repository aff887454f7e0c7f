// Package backup saves what a run is about to change, and reads the copy back.
package backup

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/snapshot"
	"belay/internal/stage"
)

// Run is the step. With BELAY_CRDS it saves those CRDs and their objects, with no release.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	if len(values.CRDs) == 0 {
		return stage.Continue(ctx, settings.Backup, values, result, Act)
	}
	s, err := stage.Open(ctx, values, result)
	if err != nil {
		return err
	}
	if err := s.Records.Prepare(ctx); err != nil {
		return err
	}
	// With no ID there is nothing to resume, so each call makes a backup of its own.
	occasion := s.Settings.Run
	if occasion == "" {
		occasion = rand.Text()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", occasion, slices.Sorted(slices.Values(s.Settings.CRDs))))
	result.Backup, err = take(ctx, s, snapshot.Spec{Name: fmt.Sprintf("belay-crds-%x", sum[:10]), CRDs: s.Settings.CRDs})
	result.State = record.Converged
	return err
}

// Act saves the release's record, its live objects, its CRDs and their objects, between the profile's hooks.
func Act(ctx context.Context, s *stage.Session) error {
	plan, err := s.Plan(ctx)
	if err != nil {
		return err
	}
	if err := s.RunHooks(ctx, "before-backup", s.Profile.Hooks.BeforeBackup); err != nil {
		return err
	}
	if s.Record.Backup == nil {
		// The profile says where the backup is, so it is recorded first.
		if err := record.UsedProfile.Put(ctx, s.Records, s.Record, s.Profile); err != nil {
			return err
		}
		spec := snapshot.Spec{Name: s.Record.Name(), CRDs: plan.From.CRDNames(), Objects: []kube.Ref{s.Ledger().Ref(s.Record.Installed.Revision)}}
		for _, object := range slices.Concat(plan.From.Objects, plan.Attempted, plan.To.Everything()) {
			ref := kube.RefOf(object)
			if !slices.ContainsFunc(spec.Objects, func(other kube.Ref) bool { return other.Identity() == ref.Identity() }) {
				spec.Objects = append(spec.Objects, ref)
			}
		}
		if s.Record.Backup, err = take(ctx, s, spec); err != nil {
			return err
		}
	}
	if err := s.RunHooks(ctx, "after-backup", s.Profile.Hooks.AfterBackup); err != nil || s.Settings.Pod == "" {
		return err
	}
	return awaitContainers(ctx, kube.For[corev1.Pod](s.Home.Client, kube.Pods, s.Home.Namespace), s.Settings.Pod, s.Settings.Timeout)
}

func take(ctx context.Context, s *stage.Session, spec snapshot.Spec) (*snapshot.Receipt, error) {
	store, err := s.BackupStore(ctx)
	if err != nil {
		return nil, err
	}
	spec.Concurrency = s.Settings.Concurrency
	receipt, err := snapshot.Take(ctx, s.Cluster, store, spec)
	if err != nil {
		return nil, err
	}
	slog.Info(fmt.Sprintf("Saved and read back %d objects of the release, %d CRDs and %d custom resources: %d bytes in %s",
		receipt.Counts.ReleaseObjects, receipt.Counts.CRDs, receipt.Counts.Resources, receipt.Bytes, receipt.Location))
	return &receipt, nil
}
