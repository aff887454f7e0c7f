package workload

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/workload/pod"
)

// startAllowance is how long a pod may stay unready beyond what its probe explains, before the lock is suspected.
const startAllowance = 15 * time.Second

// clearTheWay removes those pods of a failed version that would hold a rollback up for ever.
func clearTheWay(ctx context.Context, c *kube.Client, states []State) error {
	for _, s := range states {
		if s.live == nil || !s.live.observed() {
			continue
		}
		for _, p := range brokenMembers(s) {
			slog.Info(fmt.Sprintf("Deleting pod %s of the failed version: a StatefulSet never replaces a pod that is not ready", p.Name))
			if err := deletePod(ctx, c, p); err != nil {
				return err
			}
		}
		leader, err := blockingLeader(ctx, c, s)
		if err == nil && leader != nil {
			slog.Info(fmt.Sprintf("Stopping pod %s of the failed version: it holds the leader Lease, and the returning pod stays unready", leader.Name))
			err = stopLeader(ctx, c, s, leader)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func brokenMembers(s State) []*corev1.Pod {
	if s.Ref.Kind != statefulSet {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Old), func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil || pod.Ready(p) })
}

// blockingLeader returns the outdated pod that holds a Lease while every new pod runs and stays unready, if any.
func blockingLeader(ctx context.Context, c *kube.Client, s State) (*corev1.Pod, error) {
	now := time.Now()
	if len(s.New) == 0 || len(s.Old) == 0 || count(s.New, func(p *corev1.Pod) bool { return stalled(p, now) }) < len(s.New) {
		return nil, nil
	}
	locks, err := Locks(ctx, c, []State{s})
	for _, lock := range locks {
		if slices.Contains(s.Old, lock.Holder) {
			return lock.Holder, nil
		}
	}
	return nil, err
}

// stalled reports whether a pod has run without a crash for longer than its probes explain, and is still not ready.
func stalled(p *corev1.Pod, now time.Time) bool {
	allowance := startAllowance
	for _, container := range p.Spec.Containers {
		if probe := container.ReadinessProbe; probe != nil {
			allowance = max(allowance, startAllowance+time.Duration(probe.InitialDelaySeconds+probe.PeriodSeconds*probe.SuccessThreshold)*time.Second)
		}
	}
	for _, container := range p.Status.ContainerStatuses {
		starting := container.Started != nil && !*container.Started
		if running := container.State.Running; running == nil || starting || now.Sub(running.StartedAt.Time) < allowance {
			return false
		}
	}
	return len(p.Status.ContainerStatuses) > 0 && !pod.Ready(p)
}

// stopLeader empties a Deployment's outdated ReplicaSet, which would otherwise start another rival for the Lease.
func stopLeader(ctx context.Context, c *kube.Client, s State, leader *corev1.Pod) error {
	if s.Ref.Kind != deployment {
		return deletePod(ctx, c, leader)
	}
	sets := kube.For[metav1.PartialObjectMetadata](c, kube.ReplicaSets, leader.Namespace)
	return c.Settle(ctx, func(ctx context.Context) error {
		name := metav1.GetControllerOf(leader).Name
		set, err := sets.Find(ctx, name)
		if set == nil || err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":0}}`, set.ResourceVersion)
		_, err = sets.Patch(ctx, name, types.MergePatchType, patch, kube.Write{})
		return err
	})
}

func deletePod(ctx context.Context, c *kube.Client, p *corev1.Pod) error {
	pods := kube.For[metav1.PartialObjectMetadata](c, kube.Pods, p.Namespace)
	return c.Settle(ctx, func(ctx context.Context) error {
		live, err := pods.Find(ctx, p.Name)
		if err != nil || live == nil || live.UID != p.UID || live.DeletionTimestamp != nil {
			return err
		}
		return pods.Delete(ctx, p.Name, *metav1.NewPreconditionDeleteOptions(string(p.UID)))
	})
}
