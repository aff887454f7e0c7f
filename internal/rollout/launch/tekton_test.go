package launch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func pipelineRun(t *testing.T, spec string) *run {
	r := &run{}
	require.NoError(t, yaml.Unmarshal([]byte(`{status: {startTime: "2030-01-01T00:00:00Z"}, spec: `+spec+"}"), &r.Object))
	return r
}

func TestTheDeadlineIsTheOneThatTektonGivesTheTasks(t *testing.T) {
	hours := func(n int) time.Time { return time.Date(2030, 1, 1, n, 0, 0, 0, time.UTC) }
	for timeouts, want := range map[string]time.Time{
		"{pipeline: 8h}": hours(8), "{pipeline: 8h, tasks: 6h, finally: 1h}": hours(6), "{pipeline: 8h, finally: 1h}": hours(7),
		"{pipeline: 0s}": {}, "{pipeline: 0s, finally: 1h}": {}, "{pipeline: 0s, tasks: 2h}": hours(2),
	} {
		assert.Equal(t, want, tekton{}.deadline(pipelineRun(t, "{timeouts: "+timeouts+"}")), timeouts)
	}
}

func TestAPendingRunIsStillToBeStopped(t *testing.T) {
	for status, want := range map[string]bool{"": false, "PipelineRunPending": false, "Cancelled": true, "CancelledRunFinally": true, "StoppedRunFinally": true} {
		assert.Equal(t, want, tekton{}.stopping(pipelineRun(t, "{status: '"+status+"'}")), status)
	}
}
