//go:build e2e

package checks

import (
	"testing"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

const installed, target = "1.0.0", "1.1.0"

// The sample operator's image is the only one at hand: it prints its usage and succeeds, or says why it cannot start.
const (
	succeeding = `{containers: [{name: main, image: "${IMAGE}:operand", args: [--help]}], restartPolicy: Never}`
	failing    = `{containers: [{name: main, image: "${IMAGE}:operand", args: [--flaw=crash]}], restartPolicy: Never}`
	lastWords  = "the widget index is corrupt"
)

func install(t *testing.T, ch chart.Chart) *harness.Case {
	t.Parallel()
	c := harness.New(t)
	c.Install(ch)
	return c
}

// settings has no workloads, for the tests that need no operator.
func settings(version string) chart.Chart {
	return chart.New(version).With("templates/settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: '"+version+"'}}")
}

func upgrade(c *harness.Case, ch chart.Chart, profile ...string) harness.Env {
	env := harness.Env{"BELAY_CHART": c.Folder(ch)}
	if len(profile) > 0 {
		env["BELAY_PROFILE"] = c.Profile(profile...)
	}
	return env
}

func job(pod string) string { return "job: {spec: {template: {spec: " + pod + "}}}" }

func requireRolledBack(c *harness.Case, stage harness.Stage) {
	c.T.Helper()
	require.Equal(c.T, harness.ExitFailed, stage.Exit, stage.String())
	require.Equal(c.T, harness.ExitDone, stage.Rollback.Exit, stage.String())
	c.AssertDeployed(installed)
}

func stepNamed(stage harness.Stage, name string) harness.Result {
	for _, result := range stage.Results {
		if result.Step == name {
			return result
		}
	}
	return harness.Result{}
}
