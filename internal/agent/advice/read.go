package advice

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"belay/internal/agent/notes"
	"belay/internal/source"
)

const markBytes = 8

func markOf(note source.Note) string {
	sum := sha256.Sum256([]byte(note.Text))
	return fmt.Sprintf("%x", sum[:markBytes])
}

// MarkRead says which notes a review had before it.
func (a *Advice) MarkRead(all []source.Note) {
	for _, note := range all {
		a.Read = append(a.Read, markOf(note))
	}
}

// Overlooked names the alarming ones among the notes that the review did not have. It fetches its own, which can fail.
func (a Advice) Overlooked(all []source.Note) (names []string) {
	for _, note := range all {
		if !slices.Contains(a.Read, markOf(note)) && notes.Alarming([]source.Note{note}) {
			names = append(names, note.Title+" "+note.Version)
		}
	}
	return names
}
