package rollout

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPlansPushOutNoStageAndNoRefusal(t *testing.T) {
	many := func(count int, a Attempt) (journals []*Journal) {
		for i := range count {
			journals = append(journals, &Journal{Run: fmt.Sprint(a.State, i), Attempts: []*Attempt{&a}})
		}
		return journals
	}
	plans, stages := many(keptJournals+3, Attempt{State: Proposed}), many(keptJournals, Attempt{Stage: "s"})
	assert.Equal(t, slices.Concat(plans[keptJournals:], stages[keptJournals-1:]), surplus(slices.Concat(plans, many(1, Attempt{State: Refused}), stages)))
}
