package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/workload"
)

// electionAllowance comes on top of two terms of the Lease, which an old leader that does not resign runs out first.
const electionAllowance = time.Minute

// election follows the workloads that held a Lease before the upgrade, until each holds one again and renews it.
type election struct {
	prover     *prover
	candidates []NotedWorkload
	// first holds the first sighting of each Lease in the hands of each pod.
	first map[string]time.Time
	// looked is the time of the first look, and zero before it.
	looked time.Time
}

func newElection(p *prover) *election {
	candidates := slices.DeleteFunc(slices.Clone(p.baseline.Workloads), func(w NotedWorkload) bool { return len(w.Leases) == 0 })
	return &election{prover: p, candidates: candidates, first: map[string]time.Time{}}
}

// glance is the first look, so that a renewal counts which comes while the old pods are still ending.
func (e *election) glance(ctx context.Context) error {
	if len(e.candidates) == 0 {
		return nil
	}
	states, err := workload.Observe(ctx, e.prover.client, e.prover.subject.Objects)
	if err != nil {
		return err
	}
	locks, err := workload.Locks(ctx, e.prover.client, states)
	e.sight(locks, time.Now())
	return err
}

func (e *election) awaitHolders(ctx context.Context) error { return e.await(ctx, false) }

func (e *election) awaitRenewals(ctx context.Context) error { return e.await(ctx, true) }

func (e *election) await(ctx context.Context, renewal bool) error {
	if len(e.candidates) == 0 {
		return nil
	}
	p, began, pending := e.prover, time.Now(), slices.Clone(e.candidates)
	var leases []kube.Ref
	for _, was := range pending {
		leases = append(leases, was.Leases[0])
	}
	return workload.Follow(ctx, p.client, p.subject.Objects, func(states []workload.State) (bool, error) {
		locks, err := workload.Locks(ctx, p.client, states)
		if err != nil {
			return false, err
		}
		if renewed := e.sight(locks, time.Now()); renewal {
			locks = renewed
		}
		pending = slices.DeleteFunc(pending, func(was NotedWorkload) bool {
			lock, leads := leaderOf(was, locks)
			if leads && renewal {
				e.announce(was, lock)
			}
			return leads || !slices.ContainsFunc(states, func(s workload.State) bool { return s.Ref == was.Ref && len(s.Pods()) > 0 })
		})
		for ; len(pending) > 0 && time.Since(began) >= e.limit(pending[0]) && err == nil; pending = pending[1:] {
			err = e.giveUp(pending[0])
		}
		return len(pending) == 0, err
	}, leases...)
}

func (e *election) limit(was NotedWorkload) time.Duration {
	return min(e.prover.subject.Timeout, 2*was.LeaseDuration+electionAllowance)
}

func (e *election) giveUp(was NotedWorkload) error {
	e.candidates = slices.DeleteFunc(e.candidates, func(w NotedWorkload) bool { return w.Ref == was.Ref })
	return e.prover.blame(finding.Block(finding.NoLeader, was.Ref.String(), was.Ref.String(),
		fmt.Sprintf("after %s none of its pods holds and renews %s, or any other Lease", e.limit(was), was.Leases[0]),
		"Check that its role covers leases, and read its log. Accept this if the new version elects no leader."))
}

// sight returns the locks that their holder has renewed while Belay watched. A leader renews as soon as it has
// acquired, so one look may show both, and the next renewal is seconds away.
func (e *election) sight(locks []workload.Lock, now time.Time) (renewed []workload.Lock) {
	for _, lock := range locks {
		key := lock.Lease.String() + "/" + string(lock.Holder.UID)
		if _, seen := e.first[key]; !seen {
			e.first[key] = lock.Renewed
			if !e.looked.IsZero() && lock.Acquired.After(e.looked.Add(-clockMargin)) {
				e.first[key] = lock.Acquired
			}
		}
		if lock.Renewed.After(e.first[key]) {
			renewed = append(renewed, lock)
		}
	}
	e.looked = cmp.Or(e.looked, now)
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
