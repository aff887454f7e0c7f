//go:build e2e

package releases

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

func TestUndoRestoresValuesBeforeItChecksAndDropsTheNewerStatus(t *testing.T) {
	before := chart.CRD{Spec: chart.DefaultSpec + ", legacy: {type: string}", Status: "failure: {type: string}"}
	after := chart.CRD{Status: "failure: {type: string}, phase: {type: string}"}
	c := install(t, old.With("templates/crd.yaml", before.YAML()), target.With("templates/crd.yaml", after.YAML()))
	w1 := c.Create("{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: w1}, spec: {size: 1, legacy: a}}")
	c.Patch(w1.Ref, "status: {failure: once}", "status")
	upgrade(c, harness.Env{"BELAY_ACCEPT": "value-lost:widgets.${GROUP}:spec.legacy"})
	c.Patch(w1.Ref, "status: {failure: null, phase: Up}", "status")

	undone := undo(c, "")

	require.Zero(t, undone.Exit, undone.Log)
	assert.NoError(t, c.Has(w1.Ref, "spec.legacy", "a"))
	assert.NoError(t, c.Has(w1.Ref, "status", "{}"))
	assert.Contains(t, ids(undone.Findings), c.Expand("status-dropped:widgets.${GROUP}:status.phase"))
	assert.NotContains(t, undone.Log, "schema-kept-wide")
	require.Contains(t, undone.Log, "values-restored")
	assert.Less(t, strings.Index(undone.Log, "values-restored"), strings.Index(undone.Log, "Promoted "))
}
