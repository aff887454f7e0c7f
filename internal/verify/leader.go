package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/workload"
)

const (
	// electionAllowance comes on top of two terms of the Lease, which an old leader that does not resign runs out first.
	electionAllowance = time.Minute
	// otherLeases is how often Belay looks for a Lease of another name, of which the watch does not tell.
	otherLeases = 2 * time.Second
)

// election follows the workloads that held a Lease before the upgrade, until each holds one again and renews it.
type election struct {
	prover     *prover
	candidates []NotedWorkload
	// first holds the first sighting of each Lease in the hands of each pod.
	first map[string]time.Time
}

func newElection(p *prover) *election {
	candidates := slices.DeleteFunc(slices.Clone(p.baseline.Workloads), func(w NotedWorkload) bool { return len(w.Leases) == 0 })
	return &election{prover: p, candidates: candidates, first: map[string]time.Time{}}
}

func (e *election) awaitHolders(ctx context.Context) error { return e.await(ctx, false) }

func (e *election) awaitRenewals(ctx context.Context) error { return e.await(ctx, true) }

func (e *election) await(ctx context.Context, renewal bool) error {
	p, began := e.prover, time.Now()
	for pending := slices.Clone(e.candidates); len(pending) > 0; {
		states, err := workload.Observe(ctx, p.client, p.subject.Objects)
		if err != nil {
			return err
		}
		locks, err := workload.Locks(ctx, p.client, states)
		if err != nil {
			return err
		}
		if renewed := e.sight(locks); renewal {
			locks = renewed
		}
		pending = slices.DeleteFunc(pending, func(was NotedWorkload) bool {
			lock, leads := leaderOf(was, locks)
			if leads && renewal {
				e.announce(was, lock)
			}
			return leads || !slices.ContainsFunc(states, func(s workload.State) bool { return s.Ref == was.Ref && len(s.Pods()) > 0 })
		})
		if len(pending) == 0 {
			break
		}
		was := pending[0]
		limit := min(p.subject.Timeout, 2*was.LeaseDuration+electionAllowance)
		if time.Since(began) < limit {
			e.awaitChange(ctx, was.Leases[0])
			continue
		}
		pending = pending[1:]
		e.candidates = slices.DeleteFunc(e.candidates, func(w NotedWorkload) bool { return w.Ref == was.Ref })
		err = p.blame(finding.Block(finding.NoLeader, was.Ref.String(), was.Ref.String(),
			fmt.Sprintf("after %s none of its pods holds and renews %s, or any other Lease", limit, was.Leases[0]),
			"Check that its role covers leases, and read its log. Accept this if the new version elects no leader."))
		if err != nil {
			return err
		}
	}
	return nil
}

// sight returns the locks that have been renewed since their holder was first seen with them.
func (e *election) sight(locks []workload.Lock) (renewed []workload.Lock) {
	for _, lock := range locks {
		key := lock.Lease.String() + "/" + string(lock.Holder.UID)
		if first, seen := e.first[key]; !seen {
			e.first[key] = lock.Renewed
		} else if lock.Renewed.After(first) {
			renewed = append(renewed, lock)
		}
	}
	return renewed
}

// leaderOf prefers a Lease that the workload held before.
func leaderOf(was NotedWorkload, locks []workload.Lock) (leader workload.Lock, leads bool) {
	for _, lock := range locks {
		if lock.Workload == was.Ref && (!leads || slices.Contains(was.Leases, lock.Lease)) {
			leader, leads = lock, true
		}
	}
	return leader, leads
}

func (e *election) announce(was NotedWorkload, lock workload.Lock) {
	e.prover.saw(fmt.Sprintf("pod %s holds and renews %s", lock.Holder.Name, lock.Lease))
	// An operator with several Leases shards its work, or has one for each pod.
	if len(was.Leases) == 1 && was.Leases[0] != lock.Lease {
		e.prover.find(finding.Warn(finding.LeaderLockChanged, was.Ref.String(), was.Ref.String(),
			fmt.Sprintf("it now leads with %s and not %s, so both versions may have reconciled at once during the rollout", lock.Lease, was.Leases[0]),
			"Elsewhere, stop the old pod first: set rollingUpdate: {maxSurge: 0, maxUnavailable: 100%} in the profile."))
	}
}

func (e *election) awaitChange(ctx context.Context, lease kube.Ref) {
	ctx, cancel := context.WithTimeout(ctx, otherLeases)
	defer cancel()
	looks := 0
	err := kube.For[metav1.PartialObjectMetadata](e.prover.client, kube.Leases, lease.Namespace).Await(ctx, kube.Named(lease.Name),
		func([]*metav1.PartialObjectMetadata) (bool, error) {
			looks++
			return looks > 1, nil
		})
	if err != nil {
		<-ctx.Done()
	}
}
