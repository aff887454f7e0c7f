// Package review ties the changes that release notes announce to what a cluster uses.
package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/agent/notes"
	"belay/internal/agent/usage"
	"belay/internal/finding"
)

const (
	longestQuote = 400
	// A long guide repeats itself, and its first demands are enough to have it read.
	mostActions = 3
	mostTies    = 3
)

// Outcome is what became of one change in the notes.
type Outcome struct {
	Change notes.Change
	// Finding is nil for a change that touches nothing, or only what an earlier one has named.
	Finding *finding.Finding
	Reason  string
}

// Report is what the rules make of a run's notes.
type Report struct {
	Outcomes []Outcome
	Findings []finding.Finding
}

// Read counts what the notes name, in one pass over the cluster's objects, and judges each change.
func Read(ctx context.Context, c *evidence.Case) Report {
	changes := notes.Changes(c.Notes)
	words := vocabularyOf(c)
	terms := map[usage.Term]bool{}
	for _, change := range changes {
		for _, name := range words.mentioned(change).names {
			terms[termOf(name)] = true
		}
	}
	var survey usage.Survey
	if len(changes) > 0 {
		survey = c.Survey(ctx, slices.Collect(maps.Keys(terms)))
	}
	j := judge{release: c.Record.Release.String(), named: map[string]bool{}, passages: map[[2]int]bool{}, actions: map[int]int{}}
	var report Report
	for _, change := range changes {
		outcome := j.judge(change, words.mentioned(change), survey)
		if report.Outcomes = append(report.Outcomes, outcome); outcome.Finding != nil {
			report.Findings = append(report.Findings, *outcome.Finding)
		}
	}
	report.Findings = append(report.Findings, j.gaps(c, survey)...)
	return report
}

// judge remembers what has been reported, so that each passage and each use is reported once.
type judge struct {
	release  string
	named    map[string]bool
	passages map[[2]int]bool
	actions  map[int]int
	untied   finding.Finding
}

func (j *judge) judge(change notes.Change, m mentions, survey usage.Survey) Outcome {
	passage, quote := [2]int{change.Note, change.Line}, evidence.Clip(change.Text, longestQuote)
	ties := m.ties(change, survey)
	fresh := slices.DeleteFunc(slices.Clone(ties), func(t tie) bool { return j.named[t.subject] })
	var f finding.Finding
	switch {
	case j.passages[passage] || len(ties) > 0 && len(fresh) == 0:
		return Outcome{Change: change, Reason: "reported already"}
	case len(fresh) > 0:
		f = j.applies(change, quote, fresh[:min(len(fresh), mostTies)])
	case change.ForEveryone && !m.specific(change) && j.actions[change.Note] < mostActions:
		j.actions[change.Note]++
		f = finding.Warn(finding.NoteAction, Subject(quote), j.release, fmt.Sprintf("The notes of %s ask of every user: %q", change.Version, quote),
			"Read that passage, and do what it asks before the upgrade.")
	default:
		j.untied.Touches(quote)
		return Outcome{Change: change, Reason: "it names nothing in use"}
	}
	j.passages[passage] = f.Severity == finding.SeverityWarn
	return Outcome{Change: change, Finding: &f, Reason: "reported as " + f.ID}
}

func (j *judge) applies(change notes.Change, quote string, ties []tie) finding.Finding {
	var uses []string
	for _, t := range ties {
		// A deprecation must not hide a later removal.
		j.named[t.subject] = change.Class != notes.Deprecation
		uses = append(uses, t.text)
	}
	first := ties[0]
	f := finding.Warn(finding.NoteApplies, first.subject, first.object,
		fmt.Sprintf("The notes of %s announce a %s: %q Here, %s.", change.Version, change.Class, quote, strings.Join(uses, ", and ")),
		"Read that passage, and change what it touches before the upgrade if it needs that.")
	if f.Count, f.Examples = first.count, first.examples; change.Class == notes.Deprecation {
		f.Severity, f.Fix = finding.SeverityInfo, "Move off it before a later version removes it."
	}
	return f
}

// gaps says what the review could not cover, so that silence is not taken for safety.
func (j *judge) gaps(c *evidence.Case, survey usage.Survey) []finding.Finding {
	var findings []finding.Finding
	if j.untied.Count > 0 {
		f := finding.Info(finding.NotesUntied, "", j.release,
			fmt.Sprintf("The notes announce %d changes that name nothing which Belay sees in use. It sees custom resources, values, flags and variables.", j.untied.Count))
		f.Fix, f.Count, f.Examples = "Look them over if dashboards, scripts or other clients depend on this operator.", j.untied.Count, j.untied.Examples
		findings = append(findings, f)
	}
	missing := finding.Info(finding.NotesMissing, "", j.release, "Some release notes could not be had, and were not reviewed.")
	missing.Fix = "Say under the profile's releases key where the notes are, or read them yourself."
	for _, note := range c.Notes {
		if note.Missing != "" {
			missing.Touches(evidence.Clip(fmt.Sprintf("%s, %s: %s", note.Title, cmp.Or(note.Version, "all versions"), note.Missing), longestQuote))
		}
	}
	if missing.Count > 0 {
		findings = append(findings, missing)
	}
	if len(survey.Unread) > 0 {
		findings = append(findings, finding.Warn(finding.ReviewFailed, "objects", j.release,
			"The notes could not be held against some objects: "+strings.Join(survey.Unread, "; "), "Make them readable, and review again."))
	}
	return findings
}

// Subject gives a quotation a short ID that lasts from run to run.
func Subject(quote string) string {
	sum := sha256.Sum256([]byte(quote))
	return fmt.Sprintf("%x", sum[:4])
}
