//go:build e2e

package checks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

func TestLifecycleHooksRunOncePerRun(t *testing.T) {
	c := install(t, settings(installed))
	hook := "[{name: dump, " + job(succeeding) + "}]"
	env := upgrade(c, settings(target), "hooks: {beforeBackup: "+hook+", afterApply: "+hook+", beforeRollback: "+hook+"}")
	for _, step := range harness.Steps {
		for range 2 {
			require.Equal(t, harness.ExitDone, c.Step(step, env).Exit, step)
		}
	}
	pods, err := c.List("Pod", "")
	require.NoError(t, err)
	assert.Len(t, pods, 2)
}

func TestAFailingHookStopsTheRunWithItsLog(t *testing.T) {
	c := install(t, settings(installed))
	stage := c.Stage(upgrade(c, settings(target), "hooks: {beforeApply: [{name: dump, "+job(failing)+"}]}"))
	requireRolledBack(c, stage)
	assert.Contains(t, stage.Log, lastWords)
	assert.NoError(t, c.Has("ConfigMap/settings", "data.version", installed))
}

func withTest(version, pod string) chart.Chart {
	return settings(version).With("templates/test.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: chart-test, annotations: {helm.sh/hook: test}}, spec: "+pod+"}")
}

func assertNoCheckIsLeft(c *harness.Case) {
	c.Await(func() error { return c.Gone("Pod/chart-test") })
	jobs, err := c.List("Job", "")
	require.NoError(c.T, err)
	assert.Empty(c.T, jobs)
}

func TestAJobAndTheChartsTestsVerify(t *testing.T) {
	c := install(t, settings(installed))
	stage := c.Stage(upgrade(c, withTest(target, succeeding), "checks: [{name: own, helmTest: {}}, {name: query, "+job(succeeding)+"}]"))
	require.Equal(t, harness.ExitDone, stage.Exit, stage.String())
	assert.Equal(t, "service-verified", stage.State)
	assertNoCheckIsLeft(c)
}

func TestAFailingChartTestRollsBack(t *testing.T) {
	c := install(t, withTest(installed, succeeding))
	stage := c.Stage(upgrade(c, withTest(target, failing), "checks: [{name: own, helmTest: {}}]"))
	requireRolledBack(c, stage)
	assert.Contains(t, stage.Log, lastWords)
	assert.Contains(t, stage.Rollback.Log, "chart-test succeeded")
	assertNoCheckIsLeft(c)
}
