//go:build e2e

package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

func TestAReviewMakesARoutineUpgradeWaitForApproval(t *testing.T) {
	w := newWorld(t)
	const gadgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: 'gadgets.${GROUP}'}, spec: {group: '${GROUP}', scope: Namespaced,
  names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	w.Create(gadgets)
	version := func(number string) chart.Chart { return plain("widget", number).With("crds/gadgets.yaml", gadgets) }
	environments := w.withProduction(plain("widget", "1.0.0"))
	w.Create("{apiVersion: '${GROUP}/v1', kind: Gadget, metadata: {name: old}, spec: {pigeonPost: {birds: 2}}}")
	w.Create("{apiVersion: '${GROUP}/v1', kind: Gadget, metadata: {name: new}, spec: {}}")
	w.Push(version("1.1.0"), version("1.2.0"))
	w.describe("widget", environments, changelog(t, "## 1.2.0\n- Drops PigeonPost mode.\n## 1.1.0\n- Drops SmokeSignals mode.\n"))

	w.NewRun()
	result := w.Step("rollout", harness.Env{"BELAY_OPERATOR": "widget"})
	assert.Equal(t, harness.ExitBlocked, result.Exit)
	attempts := gjson.Get(result.Stdout, "operators.0.attempts").Array()
	require.Equal(t, []string{
		"staging 1.1.0 service-verified", "staging 1.2.0 service-verified", "production 1.1.0 service-verified", "production 1.2.0 refused",
	}, story(attempts))
	assert.True(t, attempts[2].Get("review").Exists())
	assert.Equal(t, "routine", attempts[2].Get("verdict").String(), "nobody uses what 1.1.0 drops")
	assert.Equal(t, "risky", attempts[3].Get("verdict").String())
	assert.Contains(t, attempts[3].Get("findings.0.message").String(), "1 of 2 Gadget objects set spec.pigeonPost")
	assert.Contains(t, attempts[3].Get("approval.reasons").String(), "its review in staging warned of note-applies:Gadget:spec.pigeonPost")
}
