package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/sync/errgroup"

	"belay/internal/web"
)

const (
	notesPatience = 30 * time.Second
	maxNote       = 128 << 10
	maxNotes      = 2 << 20
	// maxNotePages bounds the versions whose notes cost a request each.
	maxNotePages = 200
)

// Note is what one place says about one version, or why it could not be had. Its text is untrusted.
type Note struct {
	Version string `json:"version,omitempty"`
	Title   string `json:"title"`
	URL     string `json:"url,omitempty"`
	Text    string `json:"text,omitempty"`
	// Missing says what could not be had, and why.
	Missing string `json:"missing,omitempty"`
}

// span is the versions after one, up to and including another.
type span struct{ after, upTo *semver.Version }

// covers leaves out pre-releases on the way, whose notes the release repeats. From an unknown start it covers the end alone.
func (s span) covers(text string) bool {
	v := parse(text)
	if v == nil || s.upTo == nil {
		return false
	}
	if v.Equal(s.upTo) {
		return s.after == nil || compare(v, s.after) > 0
	}
	return s.after != nil && v.Prerelease() == "" && v.GreaterThan(s.after) && v.LessThan(s.upTo)
}

// Notes returns the release notes of the versions after from, up to and including to, oldest first in each place.
// It takes 30 seconds at most and never fails: what could not be had is a Note with Missing set.
func (s Source) Notes(ctx context.Context, from, to Version) []Note {
	ctx, cancel := context.WithTimeout(ctx, notesPatience)
	defer cancel()
	own := span{parse(from.Number), parse(to.Number)}
	// A project's releases go by the operator's version, unless a tag prefix picks out those of its chart.
	project := own
	if app := parse(to.AppVersion); app != nil && s.releases.TagPrefix == "" {
		project = span{parse(from.AppVersion), app}
	}
	var chart, github, changelog []Note
	var group sync.WaitGroup
	group.Go(func() { chart = s.chartNotes(ctx, own) })
	group.Go(func() { github = s.releases.notes(ctx, project) })
	group.Go(func() { changelog = s.changelogNotes(ctx, own, project) })
	group.Wait()
	notes := slices.Concat(chart, github, changelog)
	if len(notes) == 0 {
		return []Note{{Version: to.Number, Title: "Release notes", Missing: "None were found. The profile's releases key can say where they are."}}
	}
	return shortened(notes)
}

func (s Source) chartNotes(ctx context.Context, versions span) []Note {
	return s.eachVersion(ctx, versions, "Chart changes", func(version Version) (Note, error) {
		changes, err := s.origin.changes(ctx, version)
		return Note{Text: changes}, err
	})
}

// eachVersion reads one note for each listed version in a span.
func (s Source) eachVersion(ctx context.Context, versions span, title string, read func(Version) (Note, error)) []Note {
	listed, err := s.Versions(ctx)
	if err != nil {
		return []Note{{Title: title, Missing: err.Error()}}
	}
	listed = slices.DeleteFunc(slices.Clone(listed), func(v Version) bool { return !versions.covers(v.Number) })
	var notes []Note
	if older := len(listed) - maxNotePages; older > 0 {
		notes = []Note{{Title: title, Missing: fmt.Sprintf("The %d oldest versions were not read.", older)}}
		listed = listed[older:]
	}
	found := make([]Note, len(listed))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, version := range listed {
		group.Go(func() error {
			note, err := read(version)
			if err != nil {
				note.Missing = err.Error()
			}
			note.Version, note.Title = version.Number, title
			found[i] = note
			return nil
		})
	}
	_ = group.Wait()
	return append(notes, slices.DeleteFunc(found, func(n Note) bool { return n.Text == "" && n.Missing == "" })...)
}

func (r *releases) notes(ctx context.Context, versions span) []Note {
	if r.GitHub == "" {
		return nil
	}
	title := "Releases of " + r.GitHub
	all, err := r.published(ctx)
	if err != nil {
		return []Note{{Title: title, Missing: err.Error()}}
	}
	var notes []Note
	for _, each := range all {
		if version := tagged(each.Tag, r.TagPrefix); versions.covers(version.Number) {
			notes = append(notes, Note{Version: version.Number, Title: cmp.Or(each.Name, each.Tag), URL: web.Redact(each.URL), Text: each.Body})
		}
	}
	return complete(notes, versions, title)
}

// complete sorts one place's notes, and says so if it lacks the target's.
func complete(notes []Note, versions span, title string) []Note {
	slices.SortStableFunc(notes, func(a, b Note) int { return compare(parse(a.Version), parse(b.Version)) })
	if versions.upTo == nil {
		return notes
	}
	target := versions.upTo.Original()
	if versions.covers(target) && !slices.ContainsFunc(notes, func(n Note) bool { return parse(n.Version).Equal(versions.upTo) }) {
		notes = append(notes, Note{Version: target, Title: title, Missing: "There is nothing about this version."})
	}
	return notes
}

// shortened keeps the notes within their limits, and marks those that it cuts.
func shortened(notes []Note) []Note {
	room := maxNotes
	for i, note := range notes {
		if limit := min(maxNote, room); len(note.Text) > limit {
			notes[i].Text = strings.ToValidUTF8(note.Text[:limit], "")
			notes[i].Missing = fmt.Sprintf("The last %d bytes are over the limit for notes.", len(note.Text)-limit)
		}
		room -= len(notes[i].Text)
	}
	return notes
}
