package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/internal/agent/fallback"
	"belay/internal/profile"
	"belay/internal/source"
)

func TestNoFallbackIsTakenTwiceOrPastTheLimit(t *testing.T) {
	retry := fallback.Fallback{Kind: fallback.Retry}
	patch := func(version string) fallback.Fallback {
		return fallback.Fallback{Kind: fallback.OtherPatch, Version: version}
	}
	attempts := []*Attempt{{From: "1.0.0", Version: "1.1.2"}, {From: "1.0.0", Version: "1.1.2", Fallback: &retry}}
	assert.Empty(t, objectionTo(retry, attempts[0], attempts[:1], 3))
	assert.Contains(t, objectionTo(retry, attempts[1], attempts, 3), "tried")

	attempts = append(attempts, &Attempt{From: "1.0.0", Version: "1.1.1", Fallback: new(patch("1.1.1"))})
	assert.Contains(t, objectionTo(patch("1.1.2"), attempts[2], attempts, 3), "tried")
	assert.Empty(t, objectionTo(patch("1.1.0"), attempts[2], attempts, 3))
	assert.Contains(t, objectionTo(patch("1.1.0"), attempts[2], attempts, 2), "limit of 2")
}

func TestADependencyGoesNoFurtherThanTheNeedAllows(t *testing.T) {
	offered := []source.Version{{Number: "1.0.0"}, {Number: "1.1.0"}, {Number: "1.2.0"}}
	beyond, met := beyondNeed(profile.Dependency{Version: "~1.1"}, offered)
	assert.True(t, met)
	assert.Equal(t, []string{"1.2.0"}, beyond)
	_, met = beyondNeed(profile.Dependency{Version: ">=2"}, offered)
	assert.False(t, met)
}
