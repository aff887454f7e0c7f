package stage

import (
	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/snapshot"
	"belay/internal/step"
)

// Result is the JSON that a step of a stage prints.
type Result struct {
	step.Result
	Release     release.ID        `json:"release,omitzero"`
	Installed   record.Version    `json:"installed,omitzero"`
	Target      record.Version    `json:"target,omitzero"`
	Verdict     finding.Verdict   `json:"verdict,omitempty"`
	Fingerprint string            `json:"fingerprint,omitempty"`
	Ladder      []record.Rung     `json:"ladder,omitempty"`
	Backup      *snapshot.Receipt `json:"backup,omitempty"`
	CRDs        *crd.Report       `json:"crds,omitempty"`
	Restored    *snapshot.Report  `json:"restored,omitempty"`
}

// EngineResults returns what an engine shows of the run.
func (r *Result) EngineResults() map[string]string {
	return map[string]string{"state": string(r.State), "verdict": string(r.Verdict), "version": r.Target.Version, "digest": r.Target.Digest}
}

// Show copies what the session's record says into the result. Defer it.
func (s *Session) Show() {
	if run, r := s.Record, s.Result; run != nil {
		r.State, r.Findings, r.Release, r.Installed, r.Target = run.State, run.Findings, run.Release, run.Installed, run.Target
		r.Verdict, r.Fingerprint, r.Ladder, r.Backup = run.Verdict, run.Fingerprint, run.Ladder, run.Backup
	}
}
