package workload

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	readyPod    = `{conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: op, ready: true, state: {running: {}}}]}`
	slowPod     = `{containerStatuses: [{name: op, state: {running: {}}}]}`
	stumbledPod = `{containerStatuses: [{name: op, restartCount: 1, state: {terminated: {exitCode: 1}}}]}`
	crashingPod = `{containerStatuses: [{name: op, restartCount: 2, state: {terminated: {exitCode: 7, reason: Error}}}]}`
	noImagePod  = `{containerStatuses: [{name: op, image: x, state: {waiting: {reason: ErrImagePull, message: "x: not found"}}}]}`
)

func TestJudge(t *testing.T) {
	now := time.Now()
	aged := func(age time.Duration, statuses ...string) (all []*corev1.Pod) {
		for _, status := range statuses {
			p := parse[corev1.Pod](t, "{metadata: {name: p}, status: "+status+"}")
			p.CreationTimestamp = metav1.NewTime(now.Add(-age))
			all = append(all, p)
		}
		return all
	}
	pods := func(statuses ...string) []*corev1.Pod { return aged(0, statuses...) }
	terminating := func(overdue time.Duration) []*corev1.Pod {
		all := pods(readyPod)
		all[0].DeletionTimestamp = new(metav1.NewTime(now.Add(-overdue)))
		return all
	}
	const rolled = "status: {updatedReplicas: 1, availableReplicas: 1}"
	deadline := func(set string) string {
		return `status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded, lastUpdateTime: "` + now.Format(time.RFC3339) +
			`", message: 'ReplicaSet "` + set + `" has timed out progressing.'}]}`
	}
	for _, tc := range []struct {
		name, live string
		state      State
		options    Options
		hadMinimum bool
		settled    bool
		failure    string
	}{
		{name: "rolled", live: rolled, state: State{New: pods(readyPod)}, settled: true},
		{name: "change not seen", live: "metadata: {generation: 2}, " + rolled, state: State{New: pods(readyPod)}},
		{name: "minReadySeconds not over", live: "status: {updatedReplicas: 1}", state: State{New: pods(readyPod)}},
		{name: "only the old pod is available", live: rolled, state: State{New: pods(slowPod), Old: pods(readyPod)}},
		{name: "old pod remains", live: rolled, state: State{New: pods(readyPod), Old: pods(readyPod)}},
		{name: "old pod terminates", live: rolled, state: State{New: pods(readyPod), Old: terminating(0)}, settled: true},
		{name: "old pod must be gone", live: rolled, state: State{New: pods(readyPod), Old: terminating(0)}, options: Options{OldPodsGone: true}},
		{name: "old pod on a lost node", live: rolled, state: State{New: pods(readyPod), Old: terminating(time.Hour)}, options: Options{OldPodsGone: true}, settled: true},
		{name: "two exits", state: State{New: pods(stumbledPod)}},
		{name: "three exits", state: State{New: pods(crashingPod)}, failure: "keeps crashing: container op exited with status 7"},
		{name: "more crashes allowed", state: State{New: pods(crashingPod)}, options: Options{Policy: policy(t, "crashes: 4")}},
		{name: "one of two allowed", live: "spec: {replicas: 3}", state: State{New: pods(crashingPod)}, options: Options{Policy: policy(t, "crashingPods: 2")}},
		{name: "all that there are crash", state: State{New: pods(crashingPod)}, options: Options{Policy: policy(t, "crashingPods: 2")}, failure: "keeps crashing"},
		{name: "old pod crashes", state: State{New: pods(slowPod), Old: pods(crashingPod)}},
		{name: "no image", state: State{New: pods(noImagePod)}, failure: "cannot pull image x"},
		{name: "deadline", live: deadline("op-new"), state: State{New: pods(slowPod)}, failure: "missed its progress deadline"},
		{name: "another set's deadline", live: deadline("op-old"), state: State{New: pods(slowPod)}},
		{name: "deadline in a rollback", live: deadline("op-new"), state: State{New: pods(slowPod)}, options: Options{Returning: true}},
		{name: "returning pod gets one more try", state: State{New: pods(crashingPod)}, options: Options{Returning: true}},
		{name: "returning pod crashes", state: State{New: pods(crashingPod)}, options: Options{Returning: true, Policy: policy(t, "crashes: 2")}, failure: "keeps crashing"},
		{name: "fell under the minimum", state: State{New: pods(slowPod)}, options: Options{Policy: policy(t, "minReady: 2")}, hadMinimum: true, failure: "under the minimum of 1"},
		{name: "began under the minimum", state: State{New: pods(slowPod)}, options: Options{Policy: policy(t, "minReady: 1")}},
		{name: "on delete", live: "spec: {updateStrategy: {type: OnDelete}}", state: State{Kept: pods(readyPod)}, settled: true, failure: "no pod of the new version, because its update strategy is OnDelete"},
		{name: "on delete, accepted", live: "kind: DaemonSet, metadata: {name: op}, spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 1}",
			state: State{Kept: pods(readyPod)}, options: Options{Accept: []string{"rollout-held:DaemonSet/op"}}, settled: true},
		{name: "partition", live: "spec: {replicas: 2}, " + rolled, state: State{New: pods(readyPod), Kept: pods(readyPod)}, settled: true},
		{name: "broken before the run", live: "status: {updatedReplicas: 1}", state: State{New: aged(time.Hour, crashingPod)}, options: Options{Since: now}, settled: true},
		{name: "broken since the run began", live: "status: {updatedReplicas: 1}", state: State{New: aged(time.Minute, crashingPod)}, options: Options{Since: now.Add(-time.Minute)}, failure: "keeps crashing"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.state.live, tc.state.replicaSet = parse[workload](t, "{"+tc.live+"}"), "op-new"
			got := judge(tc.state, tc.options, tc.hadMinimum, now)
			assert.Equal(t, tc.settled, got.settled)
			if tc.failure == "" {
				assert.NoError(t, got.failure)
			} else {
				assert.ErrorContains(t, got.failure, tc.failure)
			}
		})
	}
}

func TestHolds(t *testing.T) {
	for _, tc := range []struct {
		holder, namespace string
		hostNetwork, want bool
	}{
		{"op-1", "ns", false, true},
		{"op-1_4f2a", "kube-system", false, true},
		{"op-1-external-controller", "ns", false, true},
		{"op-10_4f2a", "ns", false, false},
		{"", "ns", false, false},
		{"node_4f2a", "ns", false, false},
		{"node_4f2a", "ns", true, true},
		{"node_4f2a", "kube-system", true, false},
	} {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "op-1", Namespace: "ns"}, Spec: corev1.PodSpec{NodeName: "node", HostNetwork: tc.hostNetwork}}
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: tc.namespace}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &tc.holder}}
		assert.Equal(t, tc.want, holds(p, lease), "%+v", tc)
	}
}
