package snapshot

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAbandonedSearchBlamesNoResource(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	unchecked, err := eachObject(ctx, w.client, 1, nil, func(dependant, map[string]string) error {
		cancel()
		return nil
	})

	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, unchecked)
}
