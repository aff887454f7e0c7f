//go:build e2e

package rollout

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

var untouched = []string{"1.0.0"}

func TestAFailureInStagingLeavesProductionUntouched(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.installBoth(light("app", "1.0.0"))
		w.Push(light("app", "1.1.0", "{health: broken}"))
		app := w.describe("app", w.environments("app"))

		assert.Contains(t, w.tick(app, "failed").log, "staging: 1.1.0 is rolled-back: smoke-test")
		w.assertVersions("app", []string{"1.0.0", "1.1.0", "1.0.0"}, untouched)
		assert.Empty(t, w.production.records())

		t.Log("A trigger does not try it again.")
		runs := len(w.staging.records())
		assert.Contains(t, w.tick(app, "held").log, "It waits for a newer version")
		assert.Len(t, w.staging.records(), runs)
	})
}

func TestAFailedVersionIsTriedAgainForAPersonOrANewerVersion(t *testing.T) {
	w := alone(t)
	w.installBoth(light("app", "1.0.0"))
	w.Push(light("app", "1.1.0", "{health: broken}"))
	app := w.describe("app", w.environments("app"))
	w.tick(app, "failed")
	w.roll(app, "failed")
	require.Len(t, w.staging.stages(), 2)

	t.Log("A newer version beyond it gives it one more try.")
	w.Push(light("app", "1.2.0"))
	w.tick(app, "failed")
	w.tick(app, "held")
	require.Len(t, w.staging.stages(), 3)

	t.Log("A patch takes its place.")
	w.Push(light("app", "1.1.1"))
	w.tick(app, "service-verified")
	assert.Equal(t, []string{"1.0.0", "1.1.1", "1.2.0"}, w.production.versions("app"))
}

func TestValuesThatFailedInStagingDoNotReachProduction(t *testing.T) {
	w := alone(t)
	w.installBoth(light("app", "1.0.0"))
	w.Push(light("app", "1.1.0"))
	app := w.describe("app", w.environments("app"))
	w.start(engines.Params{"operator": app, "until": "staging"}).expect("service-verified")

	w.describe("app", "values: {health: broken}", w.environments("app"))
	w.tick(app, "failed")
	w.tick(app, "held")
	assert.Empty(t, w.production.records())

	t.Log("With the values taken back, the version goes on.")
	w.describe("app", w.environments("app"))
	w.tick(app, "service-verified")
	assert.Equal(t, upgraded, w.production.versions("app"))
}

func TestAReleaseThatWouldPruneAProductionObjectIsBlockedThere(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.installBoth(light("app", "1.0.0").With("templates/crd.yaml", chart.CRD{}.YAML()))
		w.staging.Create("{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: plain}, spec: {size: 1}}")
		precious := w.production.Create("{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: precious}, spec: {size: 1, mode: careful}}")
		w.Push(light("app", "1.1.0").With("templates/crd.yaml", chart.CRD{Spec: "size: {type: integer}"}.YAML()))

		log := w.roll(w.describe("app", w.environments("app")), "blocked").log
		assert.Regexp(t, `production: 1.1.0 is blocked: .*spec.mode`, log)
		w.assertVersions("app", []string{"1.0.0", "1.1.0"}, untouched)
		w.production.AssertKept(precious)
	})
}

func TestProductionTakesTheVersionsAndBytesThatStagingVerified(t *testing.T) {
	w := alone(t)
	w.installBoth(light("app", "1.0.0"))
	w.Push(light("app", "1.1.0"), light("app", "1.2.0"))
	app := w.describe("app", "values: {place: anywhere}", w.environments("app", "values: {place: production}"))
	w.start(engines.Params{"operator": app, "until": "staging"}).expect("service-verified")
	w.assertVersions("app", []string{"1.0.0", "1.1.0", "1.2.0"}, untouched)

	t.Log("Since then a patch has appeared that staging never ran, and a tag has been moved.")
	w.Push(light("app", "1.1.1"), light("app", "1.2.0", "{tampered: true}"))
	assert.Contains(t, w.tick(app, "blocked").log, "its bytes have changed")
	assert.Equal(t, []string{"1.0.0", "1.1.0"}, w.production.versions("app"))

	w.Push(light("app", "1.2.0"))
	w.tick(app, "service-verified")
	assert.Equal(t, []string{"1.0.0", "1.1.0", "1.2.0"}, w.production.versions("app"))
	assert.NoError(t, w.staging.Has("ConfigMap/app", "data.place", "anywhere"))
	assert.NoError(t, w.production.Has("ConfigMap/app", "data.place", "production"))
	w.tick(app, "up-to-date")

	t.Log("A single stage does not put production's values into another cluster.")
	stray := w.Step("detect", harness.Env{"BELAY_RUN": w.NewRun(), "BELAY_OPERATOR": app, "BELAY_HOME_NAMESPACE": w.home, "BELAY_ENVIRONMENT": "production"})
	assert.Equal(t, harness.ExitBadInput, stray.Exit)
	assert.Contains(t, stray.Log, w.secret)
}

func TestPlainManifestsGoThroughTheSameRollout(t *testing.T) {
	w := alone(t)
	folder := t.TempDir()
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		manifest := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, labels: {app.kubernetes.io/version: %s}}\ndata: {version: %[1]s, health: working}\n", version)
		require.NoError(t, os.WriteFile(filepath.Join(folder, version+".yaml"), []byte(manifest), 0o600))
	}
	sites := []site{w.staging, w.production}
	for _, s := range sites {
		s.Kubectl("--kubeconfig", s.kubeconfig, "apply", "--validate=false", "--filename", filepath.Join(folder, "1.0.0.yaml"))
	}
	file := engines.Params{"profile": w.Profile("release: app\nnamespace: ${NS}\nmanifests: '"+folder+"/{version}.yaml'", w.environments("app"))}
	w.start(file).expect("service-verified")
	for _, s := range sites {
		assert.NoError(t, s.Has("ConfigMap/app", "data.version", "1.2.0"))
		assert.Len(t, s.stages(), 2)
	}
	w.start(file).expect("up-to-date")
}

func TestWavesHaltAtTheFirstFailure(t *testing.T) {
	w := alone(t)
	w.installBoth(light("app", "1.0.0"))
	w.Push(light("app", "1.1.0", "{health: broken}"))
	first := w.Namespace + "-first"
	w.put("Secret", first, "kubeconfig", w.Kubectl("config", "view", "--flatten", "--minify"))
	waves := func(list string) string {
		return w.describe("app", fmt.Sprintf("environments: [{name: production, soak: 0s, waves: %s, checks: %s}]", list, w.check("staging", "app", "10s")))
	}
	app := waves(fmt.Sprintf("[[%s], [%s]]", first, w.secret))
	assert.Contains(t, w.tick(app, "failed").log, "production/"+first+": 1.1.0 is rolled-back")
	assert.Empty(t, w.production.records())

	t.Log("The next trigger does not go on with the second wave.")
	w.tick(app, "held")
	assert.Empty(t, w.production.records())

	w.Push(light("app", "1.1.1"))
	w.tick(waves(fmt.Sprintf("[[%s, %s]]", first, w.secret)), "service-verified")
	w.assertVersions("app", []string{"1.0.0", "1.1.0", "1.0.0", "1.1.1"}, []string{"1.0.0", "1.1.1"})
}

func TestARolloutWithNothingToDoStartsNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.installBoth(light("app", "1.0.0"))
		w.Push(light("app", "1.0.0"))
		app := w.describe("app", w.environments("app"))
		w.roll(app, "up-to-date")
		assert.Empty(t, w.staging.records())
		assert.Empty(t, w.production.records())
		if w.driver.engine != nil {
			assert.Empty(t, w.children(app))
		}
	})
}
