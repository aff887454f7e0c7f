package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestSilentChangesAreThoseThatNobodyMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	w.create(w.widget("pruned", "spec: {mode: m, legacy: a}, status: {id: i}"))
	w.create(w.widget("edited", "spec: {mode: m, legacy: a}"))
	w.create(w.widget("reconciled", "spec: {mode: m}"))
	receipt := w.take()
	w.defineNew()
	w.write("edited", "author: spec: {size: 2}")
	w.write("reconciled", reconciles)

	changes := map[string][]map[string]any{}
	err := SilentChanges(t.Context(), w.client, w.store, receipt, []string{w.crdName()}, func(crd string, before, now *unstructured.Unstructured) error {
		changes[crd+"/"+now.GetName()] = []map[string]any{mapAt(before.Object, "spec"), mapAt(now.Object, "spec"), mapAt(now.Object, "status")}
		return nil
	})

	require.NoError(t, err)
	assert.Equal(t, map[string][]map[string]any{w.crdName() + "/pruned": {{"mode": "m", "legacy": "a"}, {"mode": "m"}, nil}}, changes)
}
