package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/profile"
)

func TestAnEditionChangesWithWhatAProfileSays(t *testing.T) {
	edition := func(text string) string {
		p, err := profile.Parse([]byte(text))
		require.NoError(t, err)
		return editionOf(p)
	}
	assert.Equal(t, edition("values: {a: 1, b: 2}"), edition("# A comment.\nvalues: {b: 2, a: 1}"))
	seen := map[string]bool{}
	for _, text := range []string{
		"values: {a: 1}", "values: {a: 2}", "accept: [edit-overwritten]", "environments: [{name: a, soak: 1m}]", "environments: [{name: a, soak: 2m}]",
		"environments: [{name: a, windows: [{from: '01:00'}]}]", "environments: [{name: a, windows: [{from: '02:00'}]}]",
	} {
		assert.False(t, seen[edition(text)], text)
		seen[edition(text)] = true
	}
}
