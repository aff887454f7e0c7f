package advice_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/internal/agent/advice"
	"belay/internal/redact"
	"belay/internal/source"
)

func TestAlarmingNotesThatAReviewLackedAreNamed(t *testing.T) {
	alarming := source.Note{Title: "Release", Version: "1.2.0", Text: "BREAKING: the field `spec.pigeonPost` has been removed."}
	harmless := source.Note{Title: "Release", Version: "1.1.0", Text: "Faster start."}
	overlooked := func(had ...source.Note) []string {
		var a advice.Advice
		a.MarkRead(had)
		return a.Contained(&redact.Secrets{}).Overlooked([]source.Note{harmless, alarming})
	}
	assert.Empty(t, overlooked(alarming))
	assert.Equal(t, []string{"Release 1.2.0"}, overlooked(harmless, source.Note{Title: "Release", Version: "1.2.0", Missing: "rate limit"}))
}
