// Package advice is what review and replan hand back, and the way in which they do.
//
// Their account can write to one namespace only. Whoever reads from there takes what it finds for a proposal, and checks it.
package advice

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/redact"
)

// Format is the version of the format.
const Format = 1

// These keep advice within a Secret.
const (
	mostFindings  = 60
	mostFallbacks = 12
	longestText   = 1500
	longestDetail = 16 << 10
	trailBudget   = 400 << 10
)

// Advice is what one step made of one run.
type Advice struct {
	Format int    `json:"format"`
	Step   string `json:"step"`
	Run    string `json:"run"`

	Findings []finding.Finding `json:"findings,omitempty"`
	// Cause is the rules' word, and ModelCause the model's.
	Cause      string              `json:"cause,omitempty"`
	ModelCause string              `json:"modelCause,omitempty"`
	Fallbacks  []fallback.Fallback `json:"fallbacks,omitempty"`
	// Model says whether one was asked, and how that went.
	Model string `json:"model"`
	Trail Trail  `json:"trail,omitempty"`
}

// NeedsReplan reports whether a run has failed or was blocked.
func NeedsReplan(r *record.Record) bool {
	return slices.Contains([]record.State{record.Blocked, record.Failed, record.RolledBack, record.OutcomeUnknown}, r.State)
}

// Event says what an entry of the trail is.
type Event string

// The events.
const (
	Observation Event = "observation"
	Request     Event = "request"
	Reply       Event = "reply"
	ToolCall    Event = "tool-call"
	Proposal    Event = "proposal"
	Decision    Event = "decision"
)

// Entry is one thing that was seen, asked, proposed or decided.
type Entry struct {
	Time  time.Time `json:"time"`
	Event Event     `json:"event"`
	Text  string    `json:"text"`
	// Detail is the whole text that was sent or received.
	Detail string `json:"detail,omitempty"`
}

// Trail is the audit trail.
type Trail []Entry

// Add appends an entry, and logs it.
func (t *Trail) Add(event Event, text, detail string) {
	text = evidence.Clip(text, longestText)
	slog.Info(fmt.Sprintf("%s: %s", event, text))
	*t = append(*t, Entry{time.Now(), event, text, detail})
}

// kinds are all that advice may add. No plan has them, so advice can replace none of a plan's findings.
var kinds = []finding.Kind{
	finding.NoteApplies, finding.NoteAction, finding.NotesUntied, finding.NotesMissing, finding.ModelConcern, finding.ModelUnavailable, finding.ReviewFailed,
}

// Contained returns the advice within its bounds: findings that at most warn and are not accepted, short texts, and no secret.
// Its fallbacks are still to be checked against the run.
func (a Advice) Contained(secrets *redact.Secrets) Advice {
	clean := func(text string) string { return evidence.Clip(secrets.Text(text), longestText) }
	contained := Advice{Format: Format, Step: clean(a.Step), Run: a.Run, Cause: clean(a.Cause), ModelCause: clean(a.ModelCause), Model: clean(a.Model)}
	for _, f := range finding.Merge(a.Findings) {
		if !slices.Contains(kinds, f.Kind()) || len(contained.Findings) == mostFindings {
			continue
		}
		kept := finding.Finding{ID: clean(f.ID), Severity: finding.SeverityWarn, Object: clean(f.Object), Message: clean(f.Message), Fix: clean(f.Fix), Count: f.Count}
		if f.Severity == finding.SeverityInfo {
			kept.Severity = f.Severity
		}
		for _, example := range f.Examples[:min(len(f.Examples), finding.MaxExamples)] {
			kept.Examples = append(kept.Examples, clean(example))
		}
		contained.Findings = append(contained.Findings, kept)
	}
	for _, f := range a.Fallbacks[:min(len(a.Fallbacks), mostFallbacks)] {
		f.Why, f.Quote = clean(f.Why), clean(f.Quote)
		contained.Fallbacks = append(contained.Fallbacks, f)
	}
	contained.Trail = a.Trail.contained(secrets)
	return contained
}

// contained gives up details before entries, and early entries before late ones, which hold the decisions.
func (t Trail) contained(secrets *redact.Secrets) Trail {
	const overhead = 100
	var kept Trail
	room := trailBudget
	for i, entry := range slices.Backward(t) {
		entry.Event, entry.Text = Event(evidence.Clip(string(entry.Event), 20)), evidence.Clip(secrets.Text(entry.Text), longestText)
		if room -= len(entry.Text) + overhead; room < trailBudget/2 {
			kept = append(kept, Entry{Time: entry.Time, Event: Observation, Text: fmt.Sprintf("%d earlier entries are over the trail's limit", i+1)})
			break
		}
		kept = append(kept, entry)
	}
	slices.Reverse(kept)
	for i, entry := range kept {
		detail := secrets.Text(entry.Detail)
		if most := max(0, min(longestDetail, room)); len(detail) > most {
			detail = strings.ToValidUTF8(detail[:most], "") + "…"
		}
		kept[i].Detail, room = detail, room-len(detail)
	}
	return kept
}
