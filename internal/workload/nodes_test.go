package workload

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/kube"
)

func TestANodeThatWasBadBeforeIsExcused(t *testing.T) {
	type pods = []*corev1.Pod
	now, ref := time.Now(), appsRef(daemonSet, "ns", "op")
	on := func(node, status string) *corev1.Pod {
		return parse[corev1.Pod](t, fmt.Sprintf("{spec: {nodeName: %s}, status: %s}", node, status))
	}
	pending := parse[corev1.Pod](t, `{spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [bad]}]}]}}}}}`)
	good, lost := on("good", readyPod), on("bad", slowPod)
	lost.DeletionTimestamp = new(metav1.NewTime(now.Add(-time.Hour)))

	before := State{Ref: ref, New: pods{good, pending, on("good", slowPod)}}
	assert.Equal(t, []string{"bad"}, before.UnreadyNodes())
	assert.Empty(t, State{Ref: appsRef(deployment, "ns", "op"), New: before.New}.UnreadyNodes())

	for _, tc := range []struct {
		name                      string
		fresh, old                pods
		desired, excused          int
		returning, settled, fails bool
	}{
		{name: "full", fresh: pods{good, pending}, desired: 2, excused: 1, settled: true},
		{name: "crashes there as before", fresh: pods{good, on("bad", crashingPod)}, desired: 2, excused: 1, settled: true},
		{name: "dead, and its pod never ends", fresh: pods{good}, old: pods{lost}, desired: 2, excused: 1, settled: true},
		{name: "dead, and its pod is left alone", fresh: pods{good}, old: pods{on("bad", slowPod)}, desired: 1, excused: 1, settled: true},
		{name: "recovered, and yet to roll", fresh: pods{good}, old: pods{on("bad", readyPod)}, desired: 2},
		{name: "the others have yet to roll", fresh: pods{pending}, old: pods{good}, desired: 2, excused: 1},
		{name: "crashes elsewhere", fresh: pods{on("good", crashingPod), pending}, desired: 2, excused: 1, fails: true},
		{name: "dead, and slow elsewhere", fresh: pods{good, on("other", slowPod)}, old: pods{lost}, desired: 2, excused: 1},
		{name: "worked nowhere", fresh: pods{on("bad", crashingPod)}, desired: 1, fails: true},
		{name: "worked nowhere, and is put back", fresh: pods{on("bad", crashingPod)}, desired: 1, returning: true, excused: 1, settled: true},
	} {
		s := State{Ref: ref, New: tc.fresh, Old: tc.old, live: &workload{}}
		s.live.Kind, s.live.Status.DesiredNumberScheduled = daemonSet, int32(tc.desired)
		s.live.Status.UpdatedNumberScheduled, s.live.Status.NumberAvailable = int32(len(tc.fresh)), 1
		got := judge(s, Options{UnreadyNodes: map[kube.Ref][]string{ref: before.UnreadyNodes()}, Returning: tc.returning}, false, now)
		assert.Equal(t, tc.settled, got.settled, tc.name)
		assert.Len(t, got.excused, tc.excused, tc.name)
		assert.Equal(t, tc.fails, got.failure != nil, tc.name)
	}
}

func TestBadNodesThatUseUpMaxUnavailableAreForeseen(t *testing.T) {
	for _, tc := range []struct {
		name, strategy    string
		bad               int
		unchanged, stalls bool
	}{
		{name: "all is well"},
		{name: "the default of one", bad: 1, stalls: true},
		{name: "nothing rolls", bad: 1, unchanged: true},
		{name: "one to spare", strategy: "rollingUpdate: {maxUnavailable: 2}", bad: 1},
		{name: "a share, rounded up", strategy: "rollingUpdate: {maxUnavailable: 30%}", bad: 1},
		{name: "the share is used up", strategy: "rollingUpdate: {maxUnavailable: 30%}", bad: 2, stalls: true},
		{name: "it surges", strategy: "rollingUpdate: {maxSurge: 1, maxUnavailable: 0}", bad: 2},
		{name: "it works nowhere", bad: 4},
	} {
		w := parse[workload](t, manifest(daemonSet, "ns", "2", "updateStrategy: {"+tc.strategy+"}"))
		w.Status.DesiredNumberScheduled = 4
		now := State{Ref: w.ref()}
		for node := range 4 {
			status := readyPod
			if node < tc.bad {
				status = slowPod
			}
			now.New = append(now.New, parse[corev1.Pod](t, fmt.Sprintf("{spec: {nodeName: node-%d}, status: %s}", node, status)))
		}
		var want []string
		if tc.stalls {
			want = []string{"warn rollout-stalls"}
		}
		assert.Equal(t, want, summarise(outlook{rolls: []roll{{workload: w, now: now, replaces: !tc.unchanged}}}.findings()), tc.name)
	}
}
