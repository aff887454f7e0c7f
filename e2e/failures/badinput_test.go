//go:build e2e

package failures

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
)

// Each input follows a good upgrade, which a careless rollback would undo.
func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Install(bare(installed, widgets))
	c.Create(widget("v1", "size: 1"))
	good := c.Stage(harness.Env{"BELAY_CHART": c.Folder(bare(target, widgets))})
	require.Zero(t, good.Exit, good)

	next := bare("1.2.0", withColor.YAML())
	closed := c.Repository(next)
	closed.Close()
	address := closed.Listener.Addr().String()
	const mayNotWriteCRDs = `[{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]},
  {apiGroups: ['', coordination.k8s.io, events.k8s.io, '${GROUP}'], resources: ['*'], verbs: ['*']}]`

	inputs := []struct {
		name   string
		env    harness.Env
		exits  []int
		causes []string
	}{
		{"a missing release", harness.Env{"BELAY_RELEASE": "wigdet"}, []int{harness.ExitBadInput}, []string{"wigdet", c.Namespace}},
		{"a wrong chart", harness.Env{"BELAY_CHART": c.Folder(named("gizmo", next))}, []int{harness.ExitBlocked}, []string{"gizmo", "widget"}},
		{"a chart that does not exist", harness.Env{"BELAY_CHART": "oci://${REGISTRY}/${NS}/absent"}, []int{harness.ExitBadInput}, []string{"absent"}},
		{"an unreachable registry", harness.Env{"BELAY_CHART": "oci://" + address + "/widget"}, []int{harness.ExitFailed, harness.ExitBadInput}, []string{address, "refused"}},
		{"a misspelt profile key", harness.Env{"BELAY_PROFILE": c.Profile("vaules: {replicas: 2}")}, []int{harness.ExitBadInput}, []string{"vaules"}},
		{"a missing permission", harness.Env{"KUBECONFIG": c.Account(mayNotWriteCRDs)}, []int{harness.ExitBlocked}, []string{"customresourcedefinitions"}},
	}
	c.Env["BELAY_CHART"] = c.Folder(next)
	before := c.Fingerprint()
	for _, input := range inputs {
		stage := c.Stage(input.env)
		require.NotNil(t, stage.Rollback, "%s: %s", input.name, stage)
		assert.Contains(t, input.exits, stage.Exit, "%s: %s", input.name, stage)
		for _, cause := range input.causes {
			assert.Contains(t, strings.ToLower(stage.Log), cause, input.name)
		}
		assert.LessOrEqual(t, len(stage.Found("block")), 1, "%s has one cause", input.name)
		assert.NotContains(t, stage.Log, "goroutine", input.name)
		assert.NotEqual(t, "rolled-back", stage.Rollback.State, input.name)
		assert.Contains(t, []int{harness.ExitDone, harness.ExitBadInput}, stage.Rollback.Exit, "%s: %s", input.name, stage)
		require.NoError(t, c.Unchanged(before), input.name)
	}

	// None of those runs has left the release reserved.
	last := c.Stage(nil)
	assert.Zero(t, last.Exit, last)
	c.AssertDeployed("1.2.0")
}
