//go:build e2e

package failures

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

func TestHelmCLIGoesOnWorking(t *testing.T) {
	t.Parallel()
	// Each version sets some keys in a ConfigMap, and the same as properties of a templated CRD.
	release := func(version string, keys ...string) chart.Chart {
		data, spec := "user: '{{ .Values.user }}'", chart.DefaultSpec
		for _, key := range keys {
			data += fmt.Sprintf(", %s: '%s'", key, version)
			spec += fmt.Sprintf(", %s: {type: string}", key)
		}
		return bare(version, configMap("fields", data), chart.CRD{Spec: spec}.YAML())
	}
	sources := map[string]func(*harness.Case, ...chart.Chart) string{"helm3": (*harness.Case).Serve, "helm4": (*harness.Case).Push}
	for cli, source := range sources {
		t.Run(cli, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t)
			c.HelmCLI = cli
			c.Install(release(installed, "always", "first"), "--set", "user=mine")
			w1 := c.Create(widget("v1", "size: 1"))
			shows := func(version, data, properties string) {
				t.Helper()
				c.AssertDeployed(version)
				c.AssertKept(w1)
				assert.JSONEq(t, data, c.Get("ConfigMap/fields").Field("data"))
				assert.JSONEq(t, properties, c.Get(harness.WidgetCRD).Field("spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.@keys"))
			}

			env := harness.Env{"BELAY_CHART": source(c, release(installed, "always", "first"), release(target, "always", "second"))}
			stage := c.Stage(env)
			require.Zero(t, stage.Exit, stage)
			showsTarget := func() {
				t.Helper()
				shows(target, `{"user": "mine", "always": "1.1.0", "second": "1.1.0"}`, `["always", "mode", "second", "size"]`)
			}
			showsTarget()
			assert.JSONEq(t, `[["widget-1.0.0", "superseded"], ["widget-1.1.0", "deployed"]]`,
				gjson.Get(c.Helm("history", c.Release, "--output=json"), "#.[chart,status]").Raw)
			assert.JSONEq(t, `{"user": "mine"}`, c.Helm("get", "values", c.Release, "--output=json"))
			if cli == "helm4" {
				assert.Equal(t, "ssa", gjson.Get(c.Helm("get", "metadata", c.Release, "--output=json"), "applyMethod").String())
			}

			before := c.Fingerprint()
			again := c.Stage(env)
			assert.Equal(t, "promote ended with exit 0 as up-to-date", again.String())
			assert.NoError(t, c.Unchanged(before))

			// This removes a field that Belay added, and changes one that Belay changed.
			c.Helm("upgrade", c.Release, c.Folder(release("1.2.0", "always")))
			shows("1.2.0", `{"user": "mine", "always": "1.2.0"}`, `["always", "mode", "size"]`)
			c.Helm("rollback", c.Release)
			showsTarget()
			c.Helm("rollback", c.Release, "1")
			shows(installed, `{"user": "mine", "always": "1.0.0", "first": "1.0.0"}`, `["always", "first", "mode", "size"]`)
		})
	}
}
