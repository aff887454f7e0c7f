package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/internal/record"
)

func TestAPullRequestQuotesNoFailure(t *testing.T) {
	failure := func(state record.State) func(*record.Record) {
		return func(r *record.Record) { r.Reach(state, []string{"the pod said hunter2"}) }
	}
	histories := staging(
		promoted("1.1.0", unpromoted, failure(record.RolledBack), func(r *record.Record) { r.Run, r.Installed = "values", r.Target }),
		promoted("1.1.0", failure(record.Failed), func(r *record.Record) { r.State = record.ServiceVerified }),
	)
	body := describe(&Attempt{Version: "1.1.0", Proof: new(proofOf(histories, "1.0.0", "1.1.0"))}, "production", histories)
	assert.Contains(t, body, "the canary turned ready")
	assert.NotContains(t, body, "hunter2")
}
