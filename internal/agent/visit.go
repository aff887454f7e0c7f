package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"belay/internal/agent/advice"
	"belay/internal/agent/consult"
	"belay/internal/agent/desk"
	"belay/internal/agent/model"
	"belay/internal/agent/usage"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/settings"
	"belay/internal/stage"
)

// visit is one step's look at one run. It knows only its briefing, and the answers to its questions.
type visit struct {
	desk.Briefing
	ask    desk.Answerer
	box    advice.Box
	advice advice.Advice
	result *Result
}

func (v *visit) begin(definition settings.Step) {
	r := v.Case.Record
	v.result.describe(r)
	v.result.Secrets.Add(string(v.ModelSecret[model.TokenKey]))
	v.Case.Survey = v.survey
	v.advice = advice.Advice{Step: definition.Name, Run: r.Run, Model: "No model is set, so this is the result of the rules."}
	v.observe("run %s, of %s, is %s", r.Run, stage.Describe(r), r.State)
	for _, note := range v.Case.Notes {
		v.observe("%s %s: %d bytes of notes. %s", note.Title, note.Version, len(note.Text), note.Missing)
	}
}

func (v *visit) observe(format string, args ...any) {
	v.advice.Trail.Add(advice.Observation, fmt.Sprintf(format, args...), "")
}

func (v *visit) survey(ctx context.Context, terms []usage.Term) usage.Survey {
	answer, err := v.ask(ctx, desk.Question{Topic: desk.Usage, Terms: terms})
	if err != nil {
		return usage.Survey{Unread: []string{err.Error()}}
	}
	return answer.Survey
}

// consultation returns nil if the profile names no model, or if it cannot be asked safely.
func (v *visit) consultation() *consult.Consultation {
	named := v.Case.Profile.Agent.Model
	if named == (profile.Model{}) {
		return nil
	}
	endpoint, err := model.Open(named, v.ModelSecret)
	if v.ModelBarred != "" {
		err = errors.New(v.ModelBarred)
	}
	if err != nil {
		consult.Unavailable(&v.advice, v.Case, named.Name, err)
		return nil
	}
	return &consult.Consultation{
		Endpoint: endpoint, Case: v.Case, Secrets: v.result.Secrets,
		Simulate: func(ctx context.Context, version string) ([]finding.Finding, error) {
			answer, err := v.ask(ctx, desk.Question{Topic: desk.Plan, Version: version})
			return answer.Findings, err
		},
		Events: func(ctx context.Context) ([]string, error) {
			answer, err := v.ask(ctx, desk.Question{Topic: desk.Events})
			return answer.Events, err
		},
	}
}

// handBack stores the advice, and shows it in the result.
func (v *visit) handBack(ctx context.Context) error {
	v.advice = v.advice.Contained(v.result.Secrets)
	a, r, name := v.advice, v.result, advice.Name(v.advice.Step, v.Case.Record)
	r.Findings, r.Cause, r.ModelCause, r.Fallbacks, r.Model = a.Findings, a.Cause, a.ModelCause, a.Fallbacks, a.Model
	if err := v.box.Put(ctx, name, a); err != nil {
		return err
	}
	r.Advice = v.box.Namespace + "/" + name
	if err := v.box.Prune(ctx); err != nil {
		slog.Warn("Old advice was not removed: " + err.Error())
	}
	return nil
}
