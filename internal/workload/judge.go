package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"belay/internal/workload/pod"
)

const (
	// The kubelet restarts a container at once the first time and after 10 s the second, so a pod that waits
	// a few seconds for its certificate exits twice.
	defaultCrashes = 3
	// clockMargin allows for clocks that differ between Belay and the cluster.
	clockMargin = 10 * time.Second
	// lostAfter is how long past its grace period a terminating pod is waited for. Its node is then unreachable.
	lostAfter = 30 * time.Second
)

// standing is how far one workload has come.
type standing struct {
	settled bool
	summary string
	failure error
	// ready counts the ready pods of the current template, and serving those of any.
	ready, serving int
	// excused holds the pods that were unready before the run began, or whose node's pod was.
	excused []*corev1.Pod
}

// judge decides from one look. hadMinimum says whether an earlier look found the profile's minimum of ready pods.
func judge(s State, o Options, hadMinimum bool, now time.Time) standing {
	w := s.live
	if w == nil {
		return standing{summary: "does not exist", failure: fmt.Errorf("%s does not exist", s.Ref)}
	}
	st := standing{ready: count(s.New, pod.Ready), serving: count(s.Pods(), pod.Ready)}
	if !w.observed() {
		st.summary = "its controller has not seen the change yet"
		return st
	}
	bad := o.badNodes(s)
	for _, p := range s.New {
		if !pod.Ready(p) && o.predates(pod.UnreadySince(p)) || bad.excuse(p) {
			st.excused = append(st.excused, p)
		}
	}
	// A dead node is not among those desired, so its excuse must not cover for a pod elsewhere.
	accounted := len(bad) == 0 || st.ready+len(st.excused) == len(s.New)
	stranded := bad.stranded(s)
	st.excused = append(st.excused, stranded...)
	old := count(s.Old, func(p *corev1.Pod) bool {
		if p.DeletionTimestamp == nil {
			return !bad.excuse(p)
		}
		return o.OldPodsGone && now.Sub(p.DeletionTimestamp.Time) < lostAfter
	})
	wanted := w.desired() - len(s.Kept)
	st.settled = old == 0 && accounted && w.updated()+len(stranded) >= wanted && min(st.ready, w.available())+len(st.excused) >= wanted
	st.summary = fmt.Sprintf("%d of %d pods are up to date and ready", st.ready, w.desired())
	if left := len(s.Old) + len(s.Kept); left > 0 {
		st.summary += fmt.Sprintf(", old pods left: %d", left)
	}

	switch {
	case o.Returning:
		st.failure = podFailure(s, o, now)
	case len(s.New) == 0 && len(s.Kept) > 0 && wanted <= 0 && !slices.Contains(o.Accept, rolloutHeld(w).ID):
		st.failure = fmt.Errorf("%s has %w, because %s", s.Ref, ErrNoNewPod, w.hold())
	case hadMinimum && st.serving < o.minimum(w):
		st.failure = fmt.Errorf("%s fell to %d ready pods, under the minimum of %d", s.Ref, st.serving, o.minimum(w))
	case !st.settled:
		st.failure = cmp.Or(podFailure(s, o, now), missedDeadline(s, o))
	}
	return st
}

func podFailure(s State, o Options, now time.Time) error {
	allowed := cmp.Or(o.Policy.Crashes, defaultCrashes)
	// A returning pod may start before its CRDs are back, and nothing is gained by giving a rollback up early.
	if o.Returning {
		allowed++
	}
	var crashing []*corev1.Pod
	bad := o.badNodes(s)
	for _, p := range s.New {
		// A pod from before the run has a history of its own.
		if o.predates(p.CreationTimestamp.Time) || bad.excuse(p) {
			continue
		}
		if err := pod.Unpullable(p, now); err != nil {
			return fmt.Errorf("%s: %w", s.Ref, err)
		}
		if pod.Crashes(p) >= allowed {
			crashing = append(crashing, p)
		}
	}
	if len(crashing) > 0 && len(crashing) >= min(int(o.Policy.CrashingPods), s.live.desired()) {
		return fmt.Errorf("%s: new pod %s keeps crashing: %s", s.Ref, crashing[0].Name, pod.Describe(crashing[0]))
	}
	return nil
}

// missedDeadline ignores a condition about another ReplicaSet, which stays until the controller sees progress.
func missedDeadline(s State, o Options) error {
	for _, c := range s.live.Status.Conditions {
		if c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded" &&
			strings.Contains(c.Message, `"`+s.replicaSet+`"`) && !o.predates(c.LastUpdateTime.Time) {
			return fmt.Errorf("%s missed its progress deadline: %s", s.Ref, obstacle(s))
		}
	}
	return nil
}

// obstacle names the likeliest reason why a workload has not settled.
func obstacle(s State) string {
	for _, c := range s.live.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return c.Message
		}
	}
	if pods := suspects(s); len(pods) > 0 {
		return "pod " + pods[0].Name + ": " + pod.Describe(pods[0])
	}
	return fmt.Sprintf("it has %d new pods, and %d are available", len(s.New), s.live.available())
}

// suspects returns the pods that stand in the rollout's way, the worst first.
func suspects(s State) []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(s.New), pod.Ready)
	if len(pods) == 0 {
		pods = slices.DeleteFunc(slices.Clone(s.Old), pod.Ready)
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(pod.Crashes(b), pod.Crashes(a)) })
	return pods
}

func (o Options) predates(moment time.Time) bool {
	return !o.Since.IsZero() && moment.Before(o.Since.Add(-clockMargin))
}

func (o Options) minimum(w *workload) int {
	if !o.Policy.Covers(w.Name) {
		return 0
	}
	return min(int(o.Policy.MinReady), w.desired())
}

func count(pods []*corev1.Pod, counts func(*corev1.Pod) bool) (n int) {
	for _, p := range pods {
		if counts(p) {
			n++
		}
	}
	return n
}
