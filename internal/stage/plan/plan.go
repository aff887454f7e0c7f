// Package plan works out exactly what a run would write, and judges it against the live cluster.
package plan

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/stage"
)

// Run is the step.
func Run(ctx context.Context, values settings.Stage, result *stage.Result) error {
	return stage.Continue(ctx, settings.Plan, values, result, Act)
}

// Act plans an upgrade to the pinned target. It writes only the run's record.
func Act(ctx context.Context, s *stage.Session) error {
	pin, err := record.Pinned.Get(ctx, s.Records, s.Record)
	if err != nil {
		return err
	}
	d, err := Begin(ctx, s)
	if err != nil {
		return err
	}
	d.findings = append(d.findings, pin.Findings...)
	if s.Record.Release.Manifests {
		err = d.fromManifests(ctx, pin)
	} else {
		err = d.fromChart(ctx, pin)
	}
	if err != nil {
		return err
	}
	return d.Finish(ctx)
}

// Finish checks the draft against the cluster and gives the verdict. A blocked plan is an error.
func (d *Draft) Finish(ctx context.Context) error {
	s, r := d.session, d.session.Record
	d.Plan.Conceal(s.Result.Secrets)
	if !d.unrendered {
		if err := d.check(ctx); err != nil {
			return err
		}
	}
	r.Findings = nil
	s.Note(d.findings...)
	d.Plan.Replace = replacements(d.Plan, r.Findings)
	r.Fingerprint = fingerprint(r, d.Plan)
	if approved := s.Settings.ApprovedPlan; approved != "" && approved != r.Fingerprint && finding.Judge(r.Findings) != finding.Blocked {
		s.Note(finding.Block(finding.PlanNotApproved, r.Fingerprint, r.Release.String(),
			fmt.Sprintf("The plan's fingerprint %s is not the approved %s: the cluster, the values or the target have changed since.", r.Fingerprint, approved),
			"Review this plan and approve it."))
	}
	r.Verdict = finding.Judge(r.Findings)
	if err := record.Planned.Put(ctx, s.Records, r, d.Plan); err != nil {
		return err
	}
	slog.Info(fmt.Sprintf("The verdict on %s is %s", stage.Describe(r), r.Verdict))
	if r.Verdict == finding.Blocked {
		blocks := slices.DeleteFunc(slices.Clone(r.Findings), func(f finding.Finding) bool { return f.Severity != finding.SeverityBlock })
		return fault.Blocked("blocked, with nothing written, by %s", strings.Join(ids(blocks), ", "))
	}
	if r.PlanOnly {
		r.End()
	}
	return nil
}

func ids(findings []finding.Finding) []string {
	var ids []string
	for _, f := range findings {
		if f.Severity != finding.SeverityInfo {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// fingerprint stands for what a person approves: these bytes and values, over this revision, with these risks.
func fingerprint(r *record.Record, plan *record.Plan) string {
	// Values came from JSON or YAML, so they encode.
	values, _ := json.Marshal(plan.To.Revision.Values)
	sum := sha256.Sum256(fmt.Appendf(values, "%q %q %d %q", r.Release, r.Target.Digest, r.Installed.Revision, slices.Sorted(slices.Values(ids(r.Findings)))))
	return fmt.Sprintf("%x", sum[:8])
}
