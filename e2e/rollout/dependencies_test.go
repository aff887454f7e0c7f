//go:build e2e

package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/engines"
	"belay/e2e/harness"
)

// offer installs 1.0.0 of an operator in staging, and publishes the given versions.
func (w *world) offer(release string, versions ...string) {
	w.T.Helper()
	w.staging.install(release, light(release, "1.0.0"))
	for _, version := range versions {
		w.Push(light(release, version))
	}
}

const noSoak = "environments: [{name: staging, soak: 0s}]"

func needs(operator, keys string) string {
	return fmt.Sprintf("dependencies: [{operator: %s, %s}]", operator, keys)
}

func TestThreeOperatorsUpgradeInTheOrderOfTheirDependencies(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, release := range []string{"app", "database", "issuer"} {
			w.offer(release, "1.1.0")
		}
		issuer := w.describe("issuer", noSoak)
		database := w.describe("database", noSoak, needs(issuer, "version: '>=1.1', for: '>=1.1'"))
		app := w.describe("app", noSoak, needs(database, "version: '>=1.1', for: '>=1.1'"))

		t.Log("By itself, the last one is refused.")
		assert.Contains(t, w.roll(app, "blocked").log, "dependency-version:"+database)

		w.start(engines.Params{"operator": strings.Join([]string{app, database, issuer}, ",")}).expect("converged")
		stages := w.staging.stages()
		require.Len(t, stages, 3)
		for i, release := range []string{"issuer", "database", "app"} {
			assert.Equal(t, release, stages[i].Get("release.name").String())
			assert.Equal(t, upgraded, w.staging.versions(release))
			assert.True(t, i == 0 || stages[i].Get("started").Time().After(stages[i-1].Get("ended").Time()), "%s began too early", release)
		}
	})
}

func TestAFleetGoesOnAroundWhatFails(t *testing.T) {
	w := alone(t)
	w.offer("issuer")
	w.Push(light("issuer", "1.1.0", "{health: broken}"))
	issuer := w.describe("issuer", noSoak, "checks: "+w.check("staging", "issuer", "10s"))
	for _, release := range []string{"app", "other", "manual"} {
		w.offer(release, "1.1.0")
	}
	w.describe("app", noSoak, needs(issuer, ""))
	w.describe("other", noSoak)
	w.describe("manual", noSoak, "manual: true")
	w.describe("egg", needs(w.operator("hen"), ""))
	w.describe("hen", needs(w.operator("egg"), ""))
	w.describe("typo", "environmentz: []")

	result := w.start(engines.Params{"trigger": "schedule"}).expect("failed")
	states := map[string]string{}
	for _, operator := range gjson.Get(result.Stdout, "operators").Array() {
		states[strings.TrimPrefix(operator.Get("operator").String(), w.operator(""))] = operator.Get("state").String()
	}
	assert.Equal(t, map[string]string{"issuer": "rolled-back", "app": "halted", "other": "converged", "egg": "blocked", "hen": "blocked", "typo": "failed"}, states)
	assert.Contains(t, result.log, fmt.Sprintf("%[1]s → %[2]s → %[1]s", w.operator("egg"), w.operator("hen")))
	assert.Equal(t, untouched, w.staging.versions("app"))
	assert.Equal(t, untouched, w.staging.versions("manual"))

	t.Log("The independent one did not wait for the one that failed.")
	ends := map[string]gjson.Result{}
	for _, stage := range w.staging.stages() {
		ends[stage.Get("release.name").String()] = stage
	}
	assert.True(t, ends["other"].Get("started").Time().Before(ends["issuer"].Get("ended").Time()))
}

func TestASingleStageMindsDependencies(t *testing.T) {
	w := alone(t)
	w.offer("app", "1.1.0")
	needed := w.Namespace + "-needed"
	plan := func(release string, pieces ...string) harness.Stage {
		w.NewRun()
		env := harness.Env{"BELAY_RELEASE": release, "BELAY_OPERATOR": w.describe(release, pieces...), "BELAY_HOME_NAMESPACE": w.home, "BELAY_PLAN_ONLY": "true"}
		return w.Advance(env, "detect", "plan")
	}
	assert.Equal(t, "dependency-missing:"+needed, plan("app", needs(needed, "")).Accept())
	assert.Empty(t, plan("app", needs(needed, "for: '>=2'")).Accept())

	t.Log("One that kubectl installed is recognised by its labels.")
	deployment := func(name, version string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, labels: {app.kubernetes.io/name: %s, app.kubernetes.io/version: %s}},
  spec: {replicas: 0, selector: {matchLabels: {a: %[1]s}}, template: {metadata: {labels: {a: %[1]s}}, spec: {containers: [{name: c, image: '${REGISTRY}/pause'}]}}}}`, name, needed, version)
	}
	byHand := w.Create(deployment("controller", "v2.3.0"))
	assert.Empty(t, plan("app", needs(needed, "version: '>=2'")).Accept())
	assert.Equal(t, "dependency-version:"+needed, plan("app", needs(needed, "version: '>=3'")).Accept())

	t.Log("A chart that brings a second copy is refused.")
	w.Push(light("app", "1.1.1").With("templates/bundled.yaml", deployment("bundled", "v2.3.0")))
	assert.Contains(t, plan("app", needs(needed, "")).Accept(), "dependency-duplicated:"+needed)
	w.Delete(byHand.Ref)

	t.Log("A Helm release of another name is recognised by its chart.")
	w.staging.install("renamed", light(needed, "4.0.0"))
	assert.Empty(t, plan("app", "version: 1.1.0", needs(needed, "version: '>=3'")).Accept())

	t.Log("An upgrade that leaves a dependant's range is refused, but only while that dependant has the need.")
	w.offer("issuer", "1.1.0")
	app := w.describe("app", needs(w.operator("issuer"), "version: '<1.1', for: '<1.1'"))
	assert.Equal(t, "dependant-broken:"+app, plan("issuer").Accept())
	w.Helm("upgrade", "app", w.Folder(light("app", "1.1.0")), "--disable-openapi-validation")
	assert.Equal(t, harness.ExitDone, plan("issuer").Exit)
}
