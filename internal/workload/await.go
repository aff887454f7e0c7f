package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/workload/pod"
)

// ErrNoNewPod means that nothing runs the new version: the workloads are scaled to zero, or hold their rollout.
var ErrNoNewPod = errors.New("no pod of the new version")

var errTimeout = errors.New("timed out")

// Options says what counts as converged, and what as failure.
type Options struct {
	Policy  profile.RollingUpdate
	Timeout time.Duration
	// Since is when the run first wrote, the same on every retry. A pod that was unready before then is reported
	// and not waited for. The zero time excuses nothing.
	Since time.Time
	// UnreadyNodes holds, for each DaemonSet, the nodes where its pod was unready before the run. Its pods there are
	// likewise reported and not waited for.
	UnreadyNodes map[kube.Ref][]string
	// Returning marks a rollback. Only the returning pods can fail it, and the failed version's pods are removed
	// where they would hold it up for ever.
	Returning bool
	// Accept lists accepted finding IDs. A workload whose held rollout is among them may keep all its old pods.
	Accept []string
	// OldPodsGone also waits for terminating pods to end.
	OldPodsGone bool
}

// Report is what Await saw.
type Report struct {
	Evidence []string          `json:"evidence,omitempty"`
	Findings []finding.Finding `json:"findings,omitempty"`
	// Logs holds the last lines and events of the pods at fault.
	Logs []pod.Log `json:"logs,omitempty"`
}

// Await watches the workloads among the objects until all have converged, or one provably cannot, or the timeout.
// It writes only when Returning.
func Await(ctx context.Context, c *kube.Client, objects []*unstructured.Unstructured, o Options) (Report, error) {
	waiting, cancel := context.WithTimeoutCause(ctx, o.Timeout, errTimeout)
	defer cancel()
	r := rollout{options: o, hadMinimum: map[kube.Ref]bool{}, logged: map[kube.Ref]string{}}
	err := Follow(waiting, c, objects, func(states []State) (bool, error) {
		settled, err := r.update(states, time.Now())
		if o.Returning && !settled && err == nil {
			err = clearTheWay(waiting, c, states)
		}
		return settled, err
	})
	if err == nil {
		return r.conclude()
	}
	if ctx.Err() != nil {
		return Report{}, err
	}
	return r.explain(ctx, c, err)
}

// rollout remembers the latest look.
type rollout struct {
	options    Options
	states     []State
	standings  []standing
	hadMinimum map[kube.Ref]bool
	logged     map[kube.Ref]string
}

func (r *rollout) update(states []State, now time.Time) (settled bool, failure error) {
	r.states, r.standings, settled = states, nil, true
	for _, s := range states {
		st := judge(s, r.options, r.hadMinimum[s.Ref], now)
		r.standings = append(r.standings, st)
		settled, failure = settled && st.settled, cmp.Or(failure, st.failure)
		if s.live != nil && s.live.desired() > 0 && st.serving >= r.options.minimum(s.live) {
			r.hadMinimum[s.Ref] = true
		}
		if r.logged[s.Ref] != st.summary {
			r.logged[s.Ref] = st.summary
			slog.Info(s.Ref.String() + ": " + st.summary)
		}
	}
	return settled, failure
}

func (r *rollout) conclude() (Report, error) {
	if len(r.states) == 0 {
		return Report{Evidence: []string{"the release has no workloads"}}, nil
	}
	var report Report
	var idle []string
	running := 0
	for i, s := range r.states {
		st, name := r.standings[i], s.Ref.String()
		running += st.ready
		report.Evidence = append(report.Evidence, name+": "+st.summary)
		if s.live.desired() == 0 {
			report.Findings = append(report.Findings, scaledToZero(s.Ref))
			idle = append(idle, name+" "+idleness(s.Ref))
		}
		if len(s.Kept) > 0 {
			report.Findings = append(report.Findings, rolloutHeld(s.live))
			idle = append(idle, name+" keeps its old pods, because "+s.live.hold())
		}
		if len(st.excused) > 0 {
			message := fmt.Sprintf("%d of its pods were unready before the run began (%s)", len(st.excused), pod.Describe(st.excused[0]))
			report.Findings = append(report.Findings, finding.Warn(finding.ExistingFault, name, name, message, "Repair them. The upgrade did not cause this."))
			idle = append(idle, name+": "+message)
		}
	}
	finding.Accept(report.Findings, r.options.Accept)
	if running == 0 && !r.options.Returning {
		return report, fmt.Errorf("%w is ready, so nothing shows that it works: %s", ErrNoNewPod, strings.Join(idle, "; "))
	}
	return report, nil
}

func (r *rollout) explain(ctx context.Context, c *kube.Client, cause error) (Report, error) {
	var report Report
	var stragglers []string
	for i, s := range r.states {
		st := r.standings[i]
		report.Evidence = append(report.Evidence, s.Ref.String()+": "+st.summary)
		if s.live == nil || st.settled && st.failure == nil {
			continue
		}
		stragglers = append(stragglers, fmt.Sprintf("%s: %s (%s)", s.Ref, st.summary, obstacle(s)))
		report.Logs = append(report.Logs, pod.Explain(ctx, c, suspects(s))...)
		hurried := c.WithPatience(0)
		report.Evidence = append(report.Evidence, pod.Warnings(ctx, hurried, s.Ref.Namespace, s.live.UID)...)
		// This is only a hint, so failing to get it must not hide the cause.
		if leader, _ := blockingLeader(ctx, hurried, s); leader != nil {
			report.Findings = append(report.Findings, leaderReadiness(s.Ref, "a new pod runs and stays unready while old pod "+leader.Name+" holds the leader Lease"))
		}
	}
	if errors.Is(cause, errTimeout) {
		cause = fmt.Errorf("not converged after %s: %s", r.options.Timeout, cmp.Or(strings.Join(stragglers, "; "), "the workloads could not be read"))
	}
	return report, cause
}
