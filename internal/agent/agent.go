// Package agent is the logic of the steps review and replan. They are briefed on a run, and hand advice back in a Secret.
package agent

import (
	"belay/internal/agent/fallback"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/step"
)

// Result is the JSON that review and replan print. Its state is that of the run which they looked at.
type Result struct {
	step.Result
	Installed record.Version `json:"installed,omitzero"`
	Target    record.Version `json:"target,omitzero"`
	// Verdict is the plan's, as far as the review raises it.
	Verdict    finding.Verdict     `json:"verdict,omitempty"`
	Cause      string              `json:"cause,omitempty"`
	ModelCause string              `json:"modelCause,omitempty"`
	Fallbacks  []fallback.Fallback `json:"fallbacks,omitempty"`
	Note       string              `json:"note,omitempty"`
	Model      string              `json:"model,omitempty"`
	// Advice names the Secret that holds all this and the trail.
	Advice string `json:"advice,omitempty"`
}

// EngineResults returns what an engine shows.
func (r *Result) EngineResults() map[string]string {
	return map[string]string{"state": string(r.State), "verdict": string(r.Verdict), "version": r.Target.Version, "digest": r.Target.Digest}
}

func (r *Result) describe(run *record.Record) {
	r.State, r.Installed, r.Target, r.Verdict = run.State, run.Installed, run.Target, run.Verdict
}
