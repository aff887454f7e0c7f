package snapshot

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestListsAreMeasuredAndAMissingKindStopsNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	for i := range 3 {
		w.create(w.widget(fmt.Sprint("w", i), "spec: {size: 1}"))
	}
	version := schema.GroupVersion{Group: w.group, Version: "v1"}
	kinds := []definition{{name: "gadgets", resource: version.WithResource("gadgets")}, {name: "widgets", resource: version.WithResource("widgets")}}

	var names []string
	err := eachLive(t.Context(), w.client, 1, "Listing", kinds, func(object json.RawMessage) error {
		names = append(names, refOf(object).Name)
		return nil
	})

	require.ErrorContains(t, err, "listing gadgets in v1")
	assert.True(t, apierrors.IsNotFound(err))
	assert.Equal(t, []string{"w0", "w1", "w2"}, names)
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		sizes, total := measure(t.Context(), w.client, 0, kinds)
		assert.Equal(c, []listSize{{bytes: longList}, {objects: 3, bytes: shortList}}, sizes)
		assert.EqualValues(c, 3, total)
	}, patience, tick)
}

func TestAListIsLongUnlessItShowsOtherwise(t *testing.T) {
	for page, want := range map[string]listSize{
		`{"items":[],"metadata":{"continue":""}}`:                               {bytes: shortList},
		`{"items":[{}],"metadata":{"continue":"x","remainingItemCount":99999}}`: {objects: 100_000, bytes: longList},
		`{"items":[{}],"metadata":{"continue":"x"}}`:                            {objects: 1, bytes: longList},
	} {
		assert.Equal(t, want, sizeOf([]byte(page)), page)
	}
}
