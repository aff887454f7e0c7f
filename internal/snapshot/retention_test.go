package snapshot

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestExpiredSparesTheWayBack(t *testing.T) {
	day := func(name string, n int) Receipt {
		return Receipt{Name: name, TakenAt: time.Date(2026, time.January, n, 0, 0, 0, 0, time.UTC)}
	}
	entries := []Entry{
		{Receipt: day("rolled-back", 4)},
		{Receipt: day("unfinished", 1), Unfinished: true},
		{Receipt: day("newest", 5)},
		{Receipt: day("installed", 3), Promoted: true},
		{Receipt: day("superseded", 2), Promoted: true},
	}
	for keep, want := range map[int][]string{0: {"rolled-back", "superseded"}, 1: {"rolled-back", "superseded"}, 2: {"superseded"}, 4: nil, 9: nil} {
		var names []string
		for _, entry := range Expired(entries, keep) {
			names = append(names, entry.Receipt.Name)
		}
		assert.Equal(t, want, names, "keep %d", keep)
	}
}
