package crdcheck_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/crd/shape"
	"belay/internal/kube"
)

const (
	seeds          = 16
	objectsPerSeed = 12
)

func widgetsOf(f *crdtest.Fixture, version string, s shape.Schema) *crd.CRD {
	text, err := json.Marshal(s)
	require.NoError(f, err)
	return f.Widgets(version + " spec: " + string(text))
}

// TestRandomChangesAgreeWithTheAPIServer also checks that the expanded CRD keeps every stored value.
// Every fourth change goes to a version that the old release does not have.
func TestRandomChangesAgreeWithTheAPIServer(t *testing.T) {
	cases := map[string]uint64{}
	for seed := range uint64(seeds) {
		cases[fmt.Sprint("seed ", seed)] = seed
	}
	crdtest.Each(t, cases, func(f *crdtest.Fixture, seed uint64) {
		d := crdtest.NewDice(seed)
		schema := d.Schema()
		old, version := widgetsOf(f, "v1", schema), "v1"
		if seed%4 == 3 {
			version = "v2"
		}
		next := widgetsOf(f, version, d.Changed(schema))
		f.Install(old)
		var stored []*unstructured.Unstructured
		for i := 0; len(stored) < objectsPerSeed; i++ {
			require.Less(f, i, 50*objectsPerSeed)
			object := f.Widget("v1", fmt.Sprint("w", i), "{}")
			object.Object["spec"] = d.Value(schema)
			if created, err := f.Objects("v1").Create(f.Context(), object, kube.Write{}); err == nil {
				stored = append(stored, created)
			}
		}

		_, seen := requirePredictionsHold(f, f.To(next), func() {
			for _, object := range stored {
				require.EventuallyWithT(f, func(t *assert.CollectT) {
					now, err := f.Objects(version).Get(f.Context(), object.GetName())
					require.NoError(t, err)
					for _, difference := range shape.Compare(object.Object, now.Object, nil, nil) {
						assert.Nil(t, difference.Before, "%s: %+v", object.GetName(), difference)
					}
				}, 10*time.Second, 200*time.Millisecond)
			}
		})
		f.Logf("%+v", seen)
	})
}
