//go:build e2e

package engines

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/e2e/harness"
)

func TestUpgrade(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, engine Engine) {
		o := install(t, harness.Operator("1.1.0"))

		t.Log("A good version goes through, in one pod.")
		var run *Run
		if engine.Name == Argo.Name {
			run = Submit(o.Case, "belay-upgrade", o.upgrade)
		} else {
			run = Start(o.Case, engine, "belay-upgrade", o.upgrade)
		}
		good := run.Wait()
		require.True(t, good.Succeeded)
		assert.Equal(t, "service-verified", good.Results["state"])
		assert.Equal(t, "1.1.0", good.Results["version"])
		assert.Contains(t, []string{"routine", "risky"}, good.Results["verdict"])
		assert.Regexp(t, "^sha256:[0-9a-f]{64}$", good.Results["digest"])
		assertPods(t, run, "belay", 1)
		if engine.Name == Tekton.Name {
			ready := command(o.Case, "kubectl", "get", "taskruns", run.selector(), `--output=jsonpath={.items[*].metadata.annotations.tekton\.dev/ready}`)
			assert.Equal(t, "READY", ready, "the pod inherits this, and does not wait for Tekton to set it")
		}
		assert.NoError(t, o.Has(harness.WidgetCRD, "status.storedVersions", `["v1"]`))
		o.assertRuns("1.1.0")

		t.Log("A second run has nothing to do, and changes nothing.")
		before := o.Fingerprint()
		again := Start(o.Case, engine, "belay-upgrade", o.upgrade).Wait()
		require.True(t, again.Succeeded)
		assert.Equal(t, "up-to-date", again.Results["state"])
		assert.NoError(t, o.Unchanged(before))

		t.Log("A run with bad input fails, and its rollback leaves the earlier upgrade alone.")
		run = Start(o.Case, engine, "belay-upgrade", o.upgrade.With(Params{"version": "9.9.9"}))
		require.False(t, run.Wait().Succeeded)
		assert.Contains(t, run.Log(), "9.9.9")
		assert.NoError(t, o.Unchanged(before))

		t.Log("A broken version is rolled back, from a pod of its own, and the run fails.")
		o.Push(harness.Operator("1.2.0", "{flaw: crash}"))
		run = Start(o.Case, engine, "belay-upgrade", o.upgrade)
		broken := run.Wait()
		require.False(t, broken.Succeeded)
		assert.Equal(t, "failed", broken.Results["state"])
		assert.Equal(t, "1.2.0", broken.Results["version"])
		assert.Equal(t, "rolled-back", broken.Results["rollback-state"])
		assertPods(t, run, "belay", 2)
		o.assertRuns("1.1.0")
	})
}

func TestTheReadOnlyAccountCanPlan(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, engine Engine) {
		o := install(t, harness.Operator("1.1.0"))
		before := o.Fingerprint()
		params := o.release.With(Params{"chart": o.upgrade["chart"], "plain-http": "true", "read-only": "true"})
		run := Start(o.Case, engine, "belay-plan", params, "--serviceaccount=belay-reader")
		plan := run.Wait()
		require.True(t, plan.Succeeded)
		assert.Equal(t, "1.1.0", plan.Results["version"])
		assert.Contains(t, run.Log(), "skipped the server-side dry runs")
		assertPods(t, run, "belay-reader", 1)
		assert.NoError(t, o.Unchanged(before))
	})
}

func TestAMisspeltParameterIsRefused(t *testing.T) {
	t.Parallel()
	o := install(t, harness.Operator("1.1.0"))
	before := o.Fingerprint()

	refusal, err := o.Command("tkn", append(Tekton.start("belay-upgrade"), "--namespace", Namespace, "-p", "versin=1.0")...).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(refusal), "versin")

	misspelt := o.upgrade.With(Params{"versin": "1.0"})
	runs := []*Run{Start(o.Case, Argo, "belay-upgrade", misspelt), Start(o.Case, Argo, "belay-stage", misspelt)}
	foreign := Start(o.Case, Argo, "belay-plan", o.release.With(Params{
		"chart": o.upgrade["chart"], "plain-http": "true", "team": `"a" $(b) }}`, "ignored-parameters": "region, team",
	}))
	for _, run := range runs {
		assert.False(t, run.Wait().Succeeded)
		assert.Contains(t, run.Log(), `no parameter "versin"; did you mean "version"?`)
	}
	assert.True(t, foreign.Wait().Succeeded)
	assert.NoError(t, o.Unchanged(before))
}

// The other tests prove that Belay's pods are restricted only if the namespace would refuse one that is not.
func TestTheNamespaceEnforcesRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: plain, namespace: " + Namespace + "}, spec: {containers: [{name: plain, image: '${REGISTRY}/busybox'}]}}"
	_, err := harness.New(t).TryCreate(pod, metav1.DryRunAll)
	assert.ErrorContains(t, err, `violates PodSecurity "restricted`)
}
