package workload

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

func TestOutlook(t *testing.T) {
	const recreate, gap = "strategy: {type: Recreate}", "warn webhook-gap"
	for _, tc := range []struct {
		name, kind, spec, policy, budget string
		noWebhook, unchanged             bool
		want                             []string
	}{
		{name: "an ordinary chart"},
		{name: "an ordinary chart with a budget", budget: "minAvailable: 1"},
		{name: "three replicas with a budget", spec: "replicas: 3", budget: "maxUnavailable: 1"},
		{name: "recreate", spec: recreate, want: []string{gap}},
		{name: "recreate with no webhook", spec: recreate, noWebhook: true},
		{name: "recreate with the same pods", spec: recreate, unchanged: true},
		{name: "no surge", spec: "strategy: {rollingUpdate: {maxSurge: 0}}", want: []string{gap}},
		{name: "one of two may go", spec: "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}}"},
		{name: "all may go", spec: "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 100%}}", want: []string{gap}},
		{name: "a lone member", kind: statefulSet, want: []string{gap}},
		{name: "two members", kind: statefulSet, spec: "replicas: 2"},
		{name: "one node", kind: daemonSet, want: []string{gap}},
		{name: "one node with surge", kind: daemonSet, spec: "updateStrategy: {rollingUpdate: {maxSurge: 1}}"},
		{name: "under the budget", spec: "replicas: 3, strategy: {rollingUpdate: {maxUnavailable: 2}}", budget: "minAvailable: 2", want: []string{"warn disruption-budget"}},
		{name: "under the budget with no webhook", spec: recreate, budget: "minAvailable: 1", noWebhook: true, want: []string{"info disruption-budget"}},
		{name: "under the minimum", spec: "replicas: 4", policy: "minReady: 4", want: []string{"block under-minimum"}},
		{name: "a minimum above the replicas", policy: "minReady: 4"},
		{name: "scaled to zero", spec: "replicas: 0", want: []string{"block scaled-to-zero"}},
		{name: "paused", spec: "paused: true", want: []string{"block rollout-held"}},
		{name: "partly partitioned", kind: statefulSet, spec: "replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}", want: []string{"warn rollout-held"}},
		{name: "a misspelt workload", policy: "workloads: [po]", want: []string{"warn unknown-workload"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := parse[workload](t, manifest(cmp.Or(tc.kind, deployment), "ns", "2", tc.spec))
			w.Status.DesiredNumberScheduled = 1
			o := outlook{policy: policy(t, tc.policy), rolls: []roll{{workload: w, replaces: !tc.unchanged}}}
			if !tc.noWebhook {
				o.gates = []gate{{service: parse[corev1.Service](t, "{metadata: {name: op, namespace: ns}, spec: {selector: {app: op}}}"), webhooks: []string{"w"}}}
			}
			if tc.budget != "" {
				o.budgets = append(o.budgets, parse[policyv1.PodDisruptionBudget](t, "{metadata: {namespace: ns}, spec: {selector: {matchLabels: {app: op}}, "+tc.budget+"}}"))
			}
			assert.Equal(t, tc.want, summarise(o.findings()))
		})
	}
}

func TestOutlookSeesThatOnlyTheLeaderIsReady(t *testing.T) {
	for standby, want := range map[string][]string{readyPod: nil, crashingPod: nil, slowPod: {"warn leader-readiness"}} {
		w := parse[workload](t, manifest(deployment, "ns", "2", "replicas: 2"))
		pods := []*corev1.Pod{parse[corev1.Pod](t, "status: "+readyPod), parse[corev1.Pod](t, "status: "+standby)}
		o := outlook{
			rolls: []roll{{workload: w, replaces: true, now: State{New: pods}}},
			locks: []Lock{{Workload: w.ref(), Holder: pods[0], Renewed: time.Now()}},
		}
		assert.Equal(t, want, summarise(o.findings()), standby)
	}
}

func TestForeseeKeepsWhatBothVersionsLeaveAlone(t *testing.T) {
	read := func(version, spec string) *workload {
		return parse[workload](t, manifest(deployment, "ns", version, spec))
	}
	live := State{live: read("1", "replicas: 0")}
	assert.Equal(t, 0, foresee(read("1", "replicas: 1"), read("2", "replicas: 1"), live).desired())
	assert.Equal(t, 2, foresee(read("1", "replicas: 1"), read("2", "replicas: 2"), live).desired())
	assert.False(t, foresee(read("1", ""), read("1", ""), live).replaces)
}

func TestARuleCoversNewPods(t *testing.T) {
	for resource, want := range map[string]bool{"pods": true, "pods/*": true, "*": true, "*/*": true, "pods/status": false, "*/status": false} {
		rule := parse[admissionv1.RuleWithOperations](t, `{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: ["`+resource+`"]}`)
		assert.Equal(t, want, coversNewPods(*rule), resource)
	}
}
