package snapshot

import (
	"cmp"
	"slices"
	"strings"
)

// Entry is one backup of a release, with what became of its run.
type Entry struct {
	Receipt Receipt
	// Unfinished means that the run has been neither promoted nor wholly rolled back.
	Unfinished bool
	// Promoted means that the run's upgrade was made permanent and has not been undone.
	Promoted bool
}

// Expired returns the backups of one release that may go, newest first. It spares the newest keep,
// those of unfinished runs, and that of the newest promoted run, which is the way back from the installed version.
func Expired(entries []Entry, keep int) []Entry {
	entries = slices.SortedFunc(slices.Values(entries), func(a, b Entry) int {
		return cmp.Or(b.Receipt.TakenAt.Compare(a.Receipt.TakenAt), strings.Compare(a.Receipt.Name, b.Receipt.Name))
	})
	wayBack := slices.IndexFunc(entries, func(e Entry) bool { return e.Promoted })
	var expired []Entry
	for i, entry := range entries {
		if i >= max(keep, 1) && i != wayBack && !entry.Unfinished {
			expired = append(expired, entry)
		}
	}
	return expired
}
