package shape_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"

	"belay/internal/crd/crdtest"
	"belay/internal/crd/shape"
)

func structure(t *testing.T, s *shape.Schema) *shape.Structure {
	structure, err := shape.StructureOf(s)
	require.NoError(t, err)
	return structure
}

func widened(dst, src shape.Schema) *shape.Schema {
	wide := dst.DeepCopy()
	shape.Graft(wide, &src)
	shape.Loosen(wide, &src)
	return wide
}

func TestWideningKeepsWhatEitherSchemaKeeps(t *testing.T) {
	for seed := range uint64(1000) {
		d := crdtest.NewDice(seed)
		old := d.Schema()
		next := d.Changed(old)
		wide := widened(next, old)
		require.Empty(t, schema.ValidateStructural(nil, structure(t, wide)), "seed %d", seed)
		for _, side := range []shape.Schema{old, next} {
			object := d.Value(side)
			if object == nil {
				continue
			}
			pruning.Prune(object, structure(t, &side), true)
			require.Empty(t, shape.Pruned(object.(map[string]any), structure(t, &side), structure(t, wide)), "seed %d", seed)
		}
	}
}

func TestWideningSettles(t *testing.T) {
	for seed := range uint64(1000) {
		d := crdtest.NewDice(seed)
		old := d.Schema()
		next := d.Changed(old)
		require.Equal(t, &old, widened(old, old), "seed %d: an unchanged schema stays as it is", seed)
		wide := widened(next, old)
		require.Equal(t, wide, widened(next, *wide), "seed %d: a second run changes nothing", seed)
	}
}

func TestCoversMissesNoLoss(t *testing.T) {
	covered := 0
	for seed := range uint64(1000) {
		d := crdtest.NewDice(seed)
		old := d.Schema()
		next := d.Changed(old)
		if !shape.Covers(&next, &old) {
			continue
		}
		covered++
		for range 5 {
			object := d.Value(old)
			pruning.Prune(object, structure(t, &old), true)
			require.Empty(t, shape.Pruned(object.(map[string]any), structure(t, &old), structure(t, &next)), "seed %d", seed)
		}
	}
	assert.Greater(t, covered, 100)
}
