package stage

import (
	"slices"

	"belay/internal/crd"
	"belay/internal/record"
	"belay/internal/release"
)

// Transition returns the CRD changes of a plan.
func (s *Session) Transition(plan *record.Plan) crd.Transition {
	accepted := slices.Clone(s.Profile.Accept)
	for _, f := range s.Record.Findings {
		if f.Accepted {
			accepted = append(accepted, f.ID)
		}
	}
	return crd.Transition{
		Accept: accepted, Returning: s.Record.Undoes != "",
		Before: plan.From.CRDs, Target: plan.To.CRDs, Run: s.Record.Run, FieldManager: s.Record.Release.FieldManager(),
		ServerSide: plan.From.Revision.ApplyMethod == release.ServerSideApply, Concurrency: s.Settings.Concurrency, Timeout: s.Settings.Timeout,
	}
}

// ReportCRDs puts what was done to the CRDs into the result, and its findings into the record.
func (s *Session) ReportCRDs(report crd.Report) {
	s.Note(report.Findings...)
	report.Findings = nil
	s.Result.CRDs = &report
}
