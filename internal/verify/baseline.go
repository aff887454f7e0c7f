package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/workload"
	"belay/internal/workload/pod"
)

const (
	// maxPodsNoted bounds the baseline for each workload, since a DaemonSet can have thousands of pods.
	maxPodsNoted  = 20
	maxNodesNoted = 500
	// baselinePatience keeps a passing hiccup from going down as an old fault, which would excuse a new one.
	baselinePatience = 2 * time.Second
	// clockMargin allows for clocks that differ between Belay and the operator.
	clockMargin = 10 * time.Second
)

// Baseline is how things stood before the upgrade. As JSON it stays under 1 MB, however many objects there are.
type Baseline struct {
	Taken     time.Time       `json:"taken"`
	Workloads []NotedWorkload `json:"workloads,omitempty"`
	// Services are those that webhooks called. A webhook can outlive its Service.
	Services []kube.Ref `json:"services,omitempty"`
	// Faults holds the finding IDs of the probes that already failed.
	Faults []string `json:"faults,omitempty"`
	Census Census   `json:"census"`
	Checks []Result `json:"checks,omitempty"`
}

// NotedWorkload is a workload that ran pods.
type NotedWorkload struct {
	Ref  kube.Ref   `json:"ref"`
	Pods []NotedPod `json:"pods"`
	// UnreadyNodes are those on which a DaemonSet's pod was not ready.
	UnreadyNodes []string `json:"unreadyNodes,omitempty"`
	// Leases are those that its pods held, and LeaseDuration the longest of their terms.
	Leases        []kube.Ref    `json:"leases,omitempty"`
	LeaseDuration time.Duration `json:"leaseDuration,omitempty"`
}

// NotedPod is a pod of the old version.
type NotedPod struct {
	Name     string    `json:"name"`
	UID      types.UID `json:"uid"`
	Restarts int32     `json:"restarts,omitempty"`
}

// Observe takes the baseline, all but the profile's checks. It writes nothing, so call it before the run's first write.
// It refuses, as bad input, a canary whose name is taken and a credential Secret that is missing.
func Observe(ctx context.Context, c *kube.Client, s Subject) (Baseline, error) {
	b := Baseline{Taken: time.Now()}
	for _, check := range s.Checks {
		if err := (checker{client: c, subject: s, Check: check}).admit(ctx); err != nil {
			return b, fmt.Errorf("check %s: %w", check.Name, err)
		}
	}
	states, err := workload.Observe(ctx, c, s.Objects)
	if err != nil {
		return b, err
	}
	locks, err := workload.Locks(ctx, c, states)
	if err != nil {
		return b, err
	}
	b.Workloads = note(states, locks, b.Taken)
	crds, err := readCRDs(ctx, c, s.CRDs)
	if err != nil {
		return b, err
	}
	surface, err := mapSurface(ctx, c, s, crds, nil)
	if err != nil {
		return b, err
	}
	b.Services = surface.services()
	var failed []finding.Finding
	// A fault that is still there at the end is noted below.
	_ = within(ctx, baselinePatience, func(ctx context.Context) error {
		if failed = surface.probe(ctx).failed(); len(failed) > 0 {
			return errorOf(failed[0])
		}
		return nil
	})
	if ctx.Err() != nil {
		return b, context.Cause(ctx)
	}
	for _, f := range failed {
		slog.Warn("Before the upgrade: " + f.Object + ": " + f.Message)
		b.Faults = append(b.Faults, f.ID)
	}
	b.Census, err = takeCensus(ctx, c, crds, s.Overheard)
	return b, err
}

// Rehearse runs the profile's checks on the installed version, and adds their results to the baseline. A check that
// fails is only noted. Canaries that pass stay in place, so that Prove sees the new version remove what the old one made.
func Rehearse(ctx context.Context, c *kube.Client, s Subject, b Baseline) (Baseline, error) {
	checks := slices.DeleteFunc(slices.Clone(s.Checks), func(check profile.Check) bool { return check.SkipBaseline })
	results, refusals := make([]Result, len(checks)), make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			var err error
			results[i], err = checker{client: c, subject: s, Check: check, occasion: before}.run(ctx)
			if errors.Is(err, fault.ErrBadInput) {
				refusals[i] = fmt.Errorf("check %s: %w", check.Name, err)
			}
		})
	}
	running.Wait()
	if err := cmp.Or(context.Cause(ctx), errors.Join(refusals...)); err != nil {
		return b, errors.Join(err, Cleanup(ctx, c, s))
	}
	b.Checks = results
	return b, nil
}

func note(states []workload.State, locks []workload.Lock, now time.Time) []NotedWorkload {
	var noted []NotedWorkload
	for _, state := range states {
		nodes := state.UnreadyNodes()
		w, pods := NotedWorkload{Ref: state.Ref, UnreadyNodes: nodes[:min(len(nodes), maxNodesNoted)]}, state.Pods()
		slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(pod.Restarts(b), pod.Restarts(a)) })
		for _, p := range pods[:min(len(pods), maxPodsNoted)] {
			w.Pods = append(w.Pods, NotedPod{Name: p.Name, UID: p.UID, Restarts: pod.Restarts(p)})
		}
		for _, lock := range locks {
			// A Lease that has run out shows that its holder led once, not that it leads.
			if lock.Workload == w.Ref && now.Sub(lock.Renewed) < lock.Duration+clockMargin && len(w.Leases) < maxPodsNoted {
				w.Leases, w.LeaseDuration = append(w.Leases, lock.Lease), max(w.LeaseDuration, lock.Duration)
			}
		}
		if len(pods) > 0 {
			noted = append(noted, w)
		}
	}
	return noted
}

// UnreadyNodes returns, for each DaemonSet, the nodes on which its pod was not ready.
func (b Baseline) UnreadyNodes() map[kube.Ref][]string {
	nodes := map[kube.Ref][]string{}
	for _, w := range b.Workloads {
		nodes[w.Ref] = w.UnreadyNodes
	}
	return nodes
}

func (b Baseline) failed(check string) bool {
	return slices.ContainsFunc(b.Checks, func(r Result) bool { return r.Name == check && !r.Passed })
}
