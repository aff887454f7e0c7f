package workload

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"belay/internal/kube"
)

// Lock is a Lease in the name of one of the release's pods.
type Lock struct {
	Lease    kube.Ref
	Workload kube.Ref
	Holder   *corev1.Pod
	// Acquired is zero if the holder does not say.
	Acquired time.Time
	Renewed  time.Time
	Duration time.Duration
}

// Locks returns the Leases that name a pod of these workloads as their holder.
// It looks in every namespace, since many operators keep theirs in kube-system.
func Locks(ctx context.Context, c *kube.Client, states []State) ([]Lock, error) {
	if len(states) == 0 {
		return nil, nil
	}
	leases, err := kube.For[coordinationv1.Lease](c, kube.Leases, "").List(ctx, kube.Selection{Fields: "metadata.namespace!=" + corev1.NamespaceNodeLease})
	if err != nil {
		return nil, fmt.Errorf("listing leader Leases: %w", err)
	}
	return locksOf(leases, states), nil
}

func locksOf(leases []*coordinationv1.Lease, states []State) []Lock {
	var locks []Lock
	for _, s := range states {
		pods := s.Pods()
		for _, lease := range leases {
			for _, p := range pods {
				if lease.Spec.RenewTime != nil && holds(p, lease) {
					locks = append(locks, Lock{
						Lease:    kube.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name},
						Workload: s.Ref, Holder: p, Renewed: lease.Spec.RenewTime.Time,
						Acquired: ptr.Deref(lease.Spec.AcquireTime, metav1.MicroTime{}).Time,
						Duration: time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
					})
				}
			}
		}
	}
	return locks
}

// holds knows the usual identities: the host name, alone or before a separator. On the host's network that is the node's.
func holds(p *corev1.Pod, lease *coordinationv1.Lease) bool {
	names := []string{p.Name}
	if p.Spec.HostNetwork && p.Spec.NodeName != "" && lease.Namespace == p.Namespace && lease.Namespace != "kube-system" {
		names = append(names, p.Spec.NodeName)
	}
	for _, name := range names {
		if rest, found := strings.CutPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), name); found && (rest == "" || strings.ContainsAny(rest[:1], "_-.")) {
			return true
		}
	}
	return false
}
