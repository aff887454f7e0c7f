package consult

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay/internal/agent/advice"
	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/agent/model"
)

const replanning = `The upgrade failed or was blocked. Find the cause in the logs, events, notes and changes, and propose the fallbacks most likely to work, best first.
Try a version with the plan tool before you propose it. If nothing is likely to work, propose none.`

const fallbacks = `{"type": "object", "required": ["cause", "quote", "fallbacks"], "additionalProperties": false, "properties": {
	"cause": {"type": "string", "description": "Why the upgrade failed, in one or two sentences."},
	"quote": {"type": "string", "description": "The words that show it."},
	"fallbacks": {"type": "array", "items": {"type": "object", "required": ["kind", "why", "quote"], "additionalProperties": false, "properties": {
		"kind": {"type": "string", "enum": ["retry", "intermediate-version", "other-patch", "upgrade-dependency", "move-values", "add-hook", "hold"]},
		"version": {"type": "string", "description": "For intermediate-version and other-patch."},
		"operator": {"type": "string", "description": "For upgrade-dependency."},
		"moves": {"type": "object", "additionalProperties": {"type": "string"}, "description": "For move-values: each old dotted key with its new one."},
		"phase": {"type": "string", "enum": ["beforeBackup", "afterBackup", "beforeApply", "afterApply"], "description": "For add-hook."},
		"why": {"type": "string"},
		"quote": {"type": "string"}}}}}}`

// Replan adds the model's cause and fallbacks to the advice, which must end in a hold. They come after the rules' own, and before that hold.
func (c *Consultation) Replan(ctx context.Context, a *advice.Advice) {
	type answer struct {
		Cause     string              `json:"cause"`
		Quote     string              `json:"quote"`
		Fallbacks []fallback.Fallback `json:"fallbacks"`
	}
	var said answer
	conclude := model.Tool{Name: "conclude", Description: "Hand in the cause and your fallbacks, and end.", Parameters: fallbacks,
		Call: func(_ context.Context, arguments string) (_ string, err error) {
			said, err = model.Decode[answer](arguments)
			return "", err
		},
	}
	step, failure := c.Case.Failure()
	briefing := fmt.Sprintf("%sThe run is %s. The step %s said: %s\nThe rules' diagnosis: %s\nThe rules' fallbacks: %v\nOther operators: %s\n",
		c.heading(c.Case.Record.Findings), c.Case.Record.State, step, failure, a.Cause, a.Fallbacks, strings.Join(c.Case.Operators, ", "))
	if !c.converse(ctx, a, replanning, briefing, conclude) {
		return
	}
	if decide(&a.Trail, said.Cause, said.Quote, c.bearOut(said.Cause, said.Quote)) {
		a.ModelCause = fmt.Sprintf("%q It quotes: %q", evidence.Clip(said.Cause, longestClaim), evidence.Clip(said.Quote, longestClaim))
	}
	const mostFallbacks = 5
	for _, proposed := range said.Fallbacks[:min(len(said.Fallbacks), mostFallbacks)] {
		proposed.ByModel = true
		f, err := fallback.Check(c.Case, proposed)
		if err == nil {
			err = c.bearOut(proposed.Why, proposed.Quote)
		}
		if err == nil && slices.ContainsFunc(a.Fallbacks, func(other fallback.Fallback) bool { return other.String() == f.String() }) {
			err = errors.New("it is proposed already")
		}
		if decide(&a.Trail, proposed.String()+": "+proposed.Why, proposed.Quote, err) {
			a.Fallbacks = slices.Insert(a.Fallbacks, len(a.Fallbacks)-1, f)
		}
	}
}
