package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/internal/fault"
	"belay/internal/settings"
)

func TestASubmissionHoldsOnlyKnownParameters(t *testing.T) {
	known := []string{"run", "version", " region", ""}
	assert.NoError(t, settings.Submission{}.Check())
	assert.NoError(t, settings.Submission{Given: []string{"version", "region"}, Known: known}.Check())

	err := settings.Submission{Given: []string{"run", "versin"}, Known: known}.Check()
	assert.ErrorIs(t, err, fault.ErrBadInput)
	assert.ErrorContains(t, err, `no parameter "versin"; did you mean "version"?`)
}
