package rollout

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/internal/fault"
	"belay/internal/rollout/launch"
	"belay/internal/step"
)

func TestTheWorstFailureDecidesTheExitStatus(t *testing.T) {
	err := gravest([]error{fault.Blocked("one"), nil, errors.New("two"), fault.BadInput("three")})
	assert.Equal(t, step.ExitFailed, step.ExitStatus(err))
	assert.EqualError(t, err, "two. Also one. Also three")
	assert.Equal(t, step.ExitOutcomeUnknown, step.ExitStatus(gravest([]error{err, launch.Unknown("four")})))
	assert.NoError(t, gravest([]error{nil}))
}
