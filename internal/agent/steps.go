package agent

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"belay/internal/agent/advice"
	"belay/internal/agent/diagnose"
	"belay/internal/agent/review"
	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/settings"
)

// Review is the step that reads a planned upgrade's notes against the cluster.
func Review(ctx context.Context, values settings.Consultation, result *Result) error {
	v, err := open(ctx, settings.Review, values, result, reviewDue)
	if v == nil {
		return err
	}
	report := review.Read(ctx, v.Case)
	for _, outcome := range report.Outcomes {
		change := outcome.Change
		v.observe("line %d of the notes of %s is a %s; %s: %s", change.Line, change.Version, change.Class, outcome.Reason, change.Text)
	}
	v.advice.Findings = report.Findings
	if consultation := v.consultation(); consultation != nil {
		consultation.Review(ctx, &v.advice)
	}
	for _, f := range v.advice.Findings {
		v.advice.Trail.Add(advice.Proposal, fmt.Sprintf("[%s] %s: %s", f.Severity, f.ID, f.Message), "")
	}
	result.Verdict = finding.Judge(slices.Concat(v.Case.Record.Findings, v.advice.Findings))
	slog.Info(fmt.Sprintf("The verdict after the review is %s. %s", result.Verdict, v.advice.Model))
	return v.handBack(ctx)
}

func reviewDue(r *record.Record) (bool, error) {
	switch {
	case r.State == record.UpToDate:
		slog.Info(fmt.Sprintf("Release %s is up to date: nothing to review", r.Release))
		return false, nil
	case !record.Planned.In(r):
		return false, fault.BadInput("run %s has no plan: run plan first", r.Run)
	}
	return true, nil
}

// Replan is the step that diagnoses a failed or blocked run.
func Replan(ctx context.Context, values settings.Consultation, result *Result) error {
	v, err := open(ctx, settings.Replan, values, result, replanDue)
	if v == nil {
		return err
	}
	v.advice.Trail.Add(advice.Observation, "the error, and the pods' last events and lines", strings.Join(v.Case.Symptoms(), "\n"))
	diagnosis := diagnose.Run(v.Case)
	v.advice.Cause, v.advice.Fallbacks = diagnosis.Cause, diagnosis.Fallbacks
	v.observe("%s", diagnosis.Cause)
	for _, f := range diagnosis.Fallbacks {
		v.advice.Trail.Add(advice.Proposal, "the rules: "+f.String(), f.Quote)
	}
	if consultation := v.consultation(); consultation != nil {
		consultation.Replan(ctx, &v.advice)
	}
	err = v.handBack(ctx)
	result.Note = result.Secrets.Text(v.advice.Note(v.Case, nil))
	return err
}

func replanDue(r *record.Record) (bool, error) {
	due := advice.NeedsReplan(r)
	if !due {
		slog.Info(fmt.Sprintf("Run %s is %s: nothing to replan", r.Run, r.State))
	}
	return due, nil
}
