package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestTune(t *testing.T) {
	const rolling = "{type: RollingUpdate, rollingUpdate: "
	for _, tc := range []struct{ name, kind, spec, policy, want string }{
		{"nothing set", deployment, "strategy: {type: Recreate}", "minReady: 1", "strategy: {type: Recreate}"},
		{"another workload", deployment, "", "maxSurge: 1, workloads: [other]", ""},
		{"recreate rolls", deployment, "strategy: {type: Recreate}", "maxSurge: 1, maxUnavailable: 0", "strategy: " + rolling + "{maxSurge: 1, maxUnavailable: 0}}"},
		{"chart's other limit stays", deployment, "strategy: {rollingUpdate: {maxSurge: 3}}", "maxUnavailable: 50%", "strategy: " + rolling + "{maxSurge: 3, maxUnavailable: 50%}}"},
		{"never both zero", deployment, "strategy: {rollingUpdate: {maxSurge: 0%}}", "maxUnavailable: 0", "strategy: " + rolling + "{maxSurge: 1, maxUnavailable: 0}}"},
		{"daemon set surges", daemonSet, "", "maxSurge: 2", "updateStrategy: " + rolling + "{maxSurge: 2, maxUnavailable: 0}}"},
		{"daemon set picks one", daemonSet, "", "maxSurge: 2, maxUnavailable: 1", "updateStrategy: " + rolling + "{maxSurge: 0, maxUnavailable: 1}}"},
		{"daemon set on delete", daemonSet, "updateStrategy: {type: OnDelete}", "maxSurge: 1", "updateStrategy: {type: OnDelete}"},
		{"stateful set", statefulSet, "", "maxSurge: 1", ""},
	} {
		tuned := object(t, manifest(tc.kind, "ns", "1", tc.spec))
		Tune([]*unstructured.Unstructured{tuned}, policy(t, tc.policy))
		assert.Equal(t, object(t, manifest(tc.kind, "ns", "1", tc.want)), tuned, tc.name)
	}
}
