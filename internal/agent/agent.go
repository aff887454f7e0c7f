// Package agent is the logic of the steps review and replan. They read a run, and hand advice back through a namespace of their own.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"belay/internal/agent/advice"
	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/stage"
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

var errReadOnly = errors.New("review and replan write nothing to the cluster that they look at")

// visit is one step's look at one run.
type visit struct {
	session *stage.Session
	result  *Result
	origin  source.Source
	facts   *evidence.Case
	advice  advice.Advice
}

// open finds the run. Its client refuses every write, whatever the account or a kubeconfig would allow.
func open(ctx context.Context, definition settings.Step, values settings.Consultation, result *Result) (*visit, error) {
	s, err := stage.Connect(ctx, values.Stage(), &stage.Result{Result: result.Result})
	if err != nil {
		return nil, err
	}
	s.Cluster.Fence = func(context.Context) error { return errReadOnly }
	if values.Operator != "" || values.Profile != "" {
		if err := s.LoadProfile(ctx); err != nil {
			return nil, err
		}
	}
	if s.Record, err = s.FindRecord(ctx, values.Run); err == nil && s.Record == nil && values.RecordNamespace == "" {
		s.Records.Namespace = settings.AdviceNamespace
		s.Record, err = s.FindRecord(ctx, values.Run)
	}
	if err != nil {
		return nil, err
	}
	if s.Record == nil {
		return nil, fault.BadInput("run %s has no record: set BELAY_RUN to the ID of a plan or a stage", values.Run)
	}
	r := s.Record
	result.State, result.Installed, result.Target, result.Verdict = r.State, r.Installed, r.Target, r.Verdict
	return &visit{session: s, result: result, advice: advice.Advice{Step: definition.Name, Run: r.Run, Model: "No model is set, so this is the result of the rules."}}, nil
}

// gather goes by the profile that the run was begun with. A profile that is named has the last word on the model and on where the notes are.
func (v *visit) gather(ctx context.Context) error {
	s, err := v.session.Resume(ctx, v.session.Record)
	if err != nil {
		return err
	}
	if named := v.session.Profile; named != nil {
		s.Profile.Agent, s.Profile.Releases = named.Agent, named.Releases
	}
	v.session = s
	if v.origin, err = source.Open(ctx, s.Profile, s.Home.Secret); err != nil {
		return err
	}
	if v.facts, err = evidence.Gather(ctx, s, v.origin); err != nil {
		return err
	}
	v.facts.Notes = evidence.Notes(ctx, v.origin, s.Record)
	v.observe("run %s, of %s, is %s", s.Record.Run, stage.Describe(s.Record), s.Record.State)
	for _, note := range v.facts.Notes {
		v.observe("%s %s: %d bytes of notes. %s", note.Title, note.Version, len(note.Text), note.Missing)
	}
	return nil
}

func (v *visit) observe(format string, args ...any) {
	v.advice.Trail.Add(advice.Observation, fmt.Sprintf(format, args...), "")
}

// handBack stores the advice, and shows it in the result.
func (v *visit) handBack(ctx context.Context) error {
	v.advice = v.advice.Contained(v.result.Secrets)
	a, r, store := v.advice, v.result, v.ownStore()
	r.Findings, r.Cause, r.ModelCause, r.Fallbacks, r.Model = a.Findings, a.Cause, a.ModelCause, a.Fallbacks, a.Model
	box, name := advice.Box{Client: store.Client, Namespace: store.Namespace}, advice.Name(a.Step, v.session.Record)
	if err := store.Prepare(ctx); err != nil {
		return err
	}
	if err := box.Put(ctx, name, a); err != nil {
		return err
	}
	r.Advice = box.Namespace + "/" + name
	if err := box.Prune(ctx); err != nil {
		slog.Warn("Old advice was not removed: " + err.Error())
	}
	return nil
}

func (v *visit) ownStore() record.Store {
	return record.Store{Client: v.session.Home.Client, Namespace: settings.AdviceNamespace}
}
