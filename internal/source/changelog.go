package source

import (
	"context"
	"regexp"
	"strings"

	"belay/internal/web"
)

const changelogTitle = "Changelog"

func (s Source) changelogNotes(ctx context.Context, own, project span) []Note {
	read := func(address string) (Note, error) {
		reply, err := s.releases.access.web.Get(ctx, web.Request{URL: address, Limit: maxChangelog})
		return Note{URL: web.Redact(address), Text: string(reply.Body)}, err
	}
	address := s.releases.Changelog
	switch {
	case address == "":
		return nil
	case isTemplate(address):
		return s.eachVersion(ctx, own, changelogTitle, func(version Version) (Note, error) { return read(fillIn(address, version)) })
	}
	whole, err := read(address)
	if err != nil {
		return []Note{{Title: changelogTitle, URL: whole.URL, Missing: err.Error()}}
	}
	// A changelog may be the operator's or the chart's.
	notes := sections(whole, project)
	if ofChart := sections(whole, own); len(notes) == 0 && len(ofChart) > 0 {
		notes, project = ofChart, own
	}
	return complete(notes, project, changelogTitle)
}

var (
	heading        = regexp.MustCompile(`^(#{1,6})\s`)
	headingVersion = regexp.MustCompile(`\d+\.\d+(\.\d+)?(-(?i:alpha|beta|rc)[\w.]*)?`)
)

// sections cuts out of a changelog the parts under the headings of the versions in a span.
func sections(changelog Note, versions span) []Note {
	var notes []Note
	var text strings.Builder
	var depth int // Of the heading of the part being kept, or 0.
	var fenced bool
	end := func() {
		if depth > 0 {
			notes[len(notes)-1].Text = strings.TrimSpace(text.String())
		}
		depth = 0
		text.Reset()
	}
	for line := range strings.Lines(strings.TrimPrefix(changelog.Text, byteOrderMark)) {
		fenced = fenced != strings.HasPrefix(strings.TrimSpace(line), "```")
		if marks := heading.FindStringSubmatch(line); marks != nil && !fenced {
			version := headingVersion.FindString(line)
			// Some changelogs put patches one level below their minor version.
			isPatch := hasPatch(version) && strings.HasPrefix(strings.TrimLeft(line, "# [v"), version)
			if depth == 0 || len(marks[1]) <= depth || isPatch {
				end()
				if versions.covers(version) {
					notes, depth = append(notes, Note{Version: version, Title: changelogTitle, URL: changelog.URL}), len(marks[1])
				}
			}
		}
		if depth > 0 {
			text.WriteString(line)
		}
	}
	end()
	return notes
}
