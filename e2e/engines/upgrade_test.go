//go:build e2e

package engines

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/e2e/operator/sample"
)

// installed is version 1.0.0 of the sample operator with one Widget. Its default successors store another API version.
type installed struct {
	*harness.Case
	widget harness.Object
	// release names the release, and upgrade adds the chart.
	release, upgrade Params
}

func install(t *testing.T, successors ...chart.Chart) installed {
	t.Helper()
	c := harness.New(t)
	c.Install(harness.Operator("1.0.0", "{crd: {storage: v1alpha1}}"))
	widget := c.Create("{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: kept}, spec: {replicas: 3}}")
	c.Await(func() error { return c.Has(widget.Ref, harness.ReadyStatus, "True") })
	release := Params{"release": c.Release, "namespace": c.Namespace, "operator": PutProfile(c, sample.Profile), "timeout": harness.Patience.String()}
	return installed{c, widget, release, release.With(Params{"chart": c.Push(successors...), "plain-http": "true", "soak": "2s"})}
}

func (o installed) assertRuns(version string) {
	o.T.Helper()
	o.AssertDeployed(version)
	o.AssertReconciles(version)
	o.AssertKept(o.widget)
}

func assertPods(t *testing.T, run *Run, account string, count int) {
	t.Helper()
	pods := run.Pods()
	assert.Len(t, pods, count)
	for _, pod := range pods {
		assert.Equal(t, account, pod.Get("spec.serviceAccountName").String())
		for _, image := range pod.Get(`spec.containers.#(name!="wait")#.image`).Array() {
			assert.Contains(t, image.String(), "@sha256:")
		}
	}
}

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

func TestPlanThenUpgradeThenUndo(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, engine Engine) {
		harness.Sample(t, 0.5)
		o := install(t, harness.Operator("1.1.0"))

		t.Log("The read-only account can plan, and changes nothing.")
		before := o.Fingerprint()
		params := o.release.With(Params{"chart": o.upgrade["chart"], "plain-http": "true", "read-only": "true"})
		run := Start(o.Case, engine, "belay-plan", params, "--serviceaccount=belay-reader")
		plan := run.Wait()
		require.True(t, plan.Succeeded)
		assert.Equal(t, "1.1.0", plan.Results["version"])
		assertPods(t, run, "belay-reader", 1)
		assert.NoError(t, o.Unchanged(before))

		t.Log("The upgrade takes the very bytes that were planned.")
		require.True(t, Start(o.Case, engine, "belay-upgrade", o.upgrade.With(Params{"digest": plan.Results["digest"]})).Wait().Succeeded)
		o.AssertDeployed("1.1.0")

		t.Log("belay-rollback undoes it.")
		undo := Start(o.Case, engine, "belay-rollback", o.release).Wait()
		require.True(t, undo.Succeeded)
		assert.Equal(t, "rolled-back", undo.Results["rollback-state"])
		o.assertRuns("1.0.0")
	})
}

// The other tests prove that Belay's pods are restricted only if the namespace would refuse one that is not.
func TestTheNamespaceEnforcesRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: plain, namespace: " + Namespace + "}, spec: {containers: [{name: plain, image: '${REGISTRY}/busybox'}]}}"
	_, err := harness.New(t).TryCreate(pod, metav1.DryRunAll)
	assert.ErrorContains(t, err, `violates PodSecurity "restricted`)
}
