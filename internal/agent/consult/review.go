package consult

import (
	"context"
	"fmt"
	"slices"

	"belay/internal/agent/advice"
	"belay/internal/agent/evidence"
	"belay/internal/agent/model"
	"belay/internal/agent/review"
	"belay/internal/finding"
)

const reviewing = `Read all pages of the release notes. Find the removals, changes of behaviour and required actions that matter to THIS cluster,
and check each with the tools. A warning about something that nobody here uses is noise. Do not repeat a finding that the briefing has. No concern is a good answer.`

const concerns = `{"type": "object", "required": ["concerns"], "additionalProperties": false, "properties": {"concerns": {"type": "array", "items": {
	"type": "object", "required": ["summary", "quote"], "additionalProperties": false, "properties": {
		"summary": {"type": "string", "description": "What changes, and what it touches in this cluster, in one or two sentences."},
		"quote": {"type": "string", "description": "The words of the notes that announce it."}}}}}}`

// Concern is a risk that the model raised.
type Concern struct {
	Summary string `json:"summary"`
	Quote   string `json:"quote"`
}

// Review adds the model's concerns to the advice as warnings, and returns those that were kept.
func (c *Consultation) Review(ctx context.Context, a *advice.Advice) []Concern {
	type answer struct {
		Concerns []Concern `json:"concerns"`
	}
	var said answer
	conclude := model.Tool{Name: "conclude", Description: "Hand in your concerns, and end.", Parameters: concerns,
		Call: func(_ context.Context, arguments string) (_ string, err error) {
			said, err = model.Decode[answer](arguments)
			return "", err
		},
	}
	if !c.converse(ctx, a, reviewing, c.heading(slices.Concat(c.Case.Record.Findings, a.Findings)), conclude) {
		return nil
	}
	var kept []Concern
	for _, concern := range said.Concerns[:min(len(said.Concerns), mostClaims)] {
		if !decide(&a.Trail, concern.Summary, concern.Quote, c.bearOut(concern.Summary, concern.Quote)) {
			continue
		}
		quote := evidence.Clip(concern.Quote, longestClaim)
		kept = append(kept, concern)
		a.Findings = append(a.Findings, finding.Warn(finding.ModelConcern, review.Subject(quote), c.Case.Record.Release.String(),
			fmt.Sprintf("The model says: %q It quotes: %q", evidence.Clip(concern.Summary, longestClaim), quote),
			"Read the quoted passage, and judge for yourself: Belay has checked only that it exists."))
	}
	return kept
}
