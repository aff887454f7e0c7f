package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// lead runs work while this process holds the Lease, and gives the Lease up when either ends.
func lead(ctx context.Context, cfg config, leases coordinationv1.LeasesGetter, work func(context.Context) error) error {
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	ctx, resign := context.WithCancelCause(ctx)
	defer resign(nil)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Name: cfg.lease, Namespace: cfg.namespace},
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: pod + "_" + string(uuid.NewUUID())},
		},
		// Long enough that a starved test machine does not depose the leader.
		LeaseDuration:   60 * time.Second,
		RenewDeadline:   50 * time.Second,
		RetryPeriod:     2 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				slog.Info("Leading")
				if err := work(ctx); err != nil {
					resign(err)
				}
			},
			OnStoppedLeading: func() { resign(errors.New("lost the leader Lease")) },
		},
	})
	if err != nil {
		return err
	}
	elector.Run(ctx)
	return context.Cause(ctx)
}
