// Package witness tells review and replan what takes credentials to see, and masks it first.
// It runs in the rollout, so that those steps need none, or in a step that a person has started.
package witness

import (
	"context"
	"errors"
	"maps"

	"belay/internal/agent/desk"
	"belay/internal/agent/evidence"
	"belay/internal/agent/usage"
	"belay/internal/profile"
	"belay/internal/redact"
	"belay/internal/source"
	"belay/internal/stage"
	"belay/internal/step"
)

const concurrency = 8

var errReadOnly = errors.New("review and replan write nothing to the cluster that they look at")

// Witness has seen one run.
type Witness struct {
	session *stage.Session
	origin  source.Source
	facts   *evidence.Case
	// mountable is kept apart from the session's mask, which a whole rollout shares: many of its values are ordinary words.
	mountable redact.Secrets
}

func (w *Witness) mask() *redact.Secrets { return redact.Union(w.session.Result.Secrets, &w.mountable) }

// Gather reads the session's run, with a client that refuses every write, whatever the account or a kubeconfig would allow.
func Gather(ctx context.Context, s stage.Session, origin source.Source, notes []source.Note) (*Witness, error) {
	s.Cluster, s.Settings.Concurrency = s.Cluster.WithCeiling(concurrency), concurrency
	s.Cluster.Fence = func(context.Context) error { return errReadOnly }
	s.Records.Client = s.Cluster
	facts, err := evidence.Gather(ctx, &s, origin)
	if err != nil {
		return nil, err
	}
	facts.Notes = notes
	return &Witness{session: &s, origin: origin, facts: facts}, nil
}

// Briefing returns what a step starts from.
func (w *Witness) Briefing(ctx context.Context) desk.Briefing {
	var briefing desk.Briefing
	if model := w.facts.Profile.Agent.Model; model != (profile.Model{}) {
		err := w.learnSecrets(ctx)
		if err == nil && model.Secret != "" {
			briefing.ModelSecret, err = w.session.Home.Secret(ctx, model.Secret)
			// The Secret may hold other logins too.
			maps.DeleteFunc(briefing.ModelSecret, func(key string, _ []byte) bool { return key != "token" && key != "ca.crt" })
		}
		if err != nil {
			briefing.ModelBarred = w.mask().Text(err.Error())
		}
	}
	briefing.Case = w.facts.Masked(w.mask())
	return briefing
}

// Answer is a desk.Answerer.
func (w *Witness) Answer(ctx context.Context, q desk.Question) (answer desk.Answer, err error) {
	switch q.Topic {
	case desk.Usage:
		answer.Survey = w.survey(ctx, q.Terms)
	case desk.Events:
		answer.Events, err = w.events(ctx)
	case desk.Plan:
		answer.Findings, err = w.simulate(ctx, q.Version)
	default:
		err = errors.New("there is no such topic")
	}
	secrets := w.mask()
	if err != nil {
		return desk.Answer{}, errors.New(secrets.Text(err.Error()))
	}
	answer.Events, answer.Findings = secrets.Lines(answer.Events), step.Redacted(secrets, answer.Findings)
	return answer, nil
}

// survey masks the texts that come from objects. Its values are the question's own.
func (w *Witness) survey(ctx context.Context, terms []usage.Term) usage.Survey {
	secrets, survey := w.mask(), w.facts.Survey(ctx, terms)
	survey.Unread = secrets.Lines(survey.Unread)
	for i, kind := range survey.Kinds {
		survey.Kinds[i].Examples = secrets.Lines(kind.Examples)
	}
	for _, uses := range survey.Found {
		for i, use := range uses {
			uses[i].Path, uses[i].Examples = secrets.Text(use.Path), secrets.Lines(use.Examples)
		}
	}
	return survey
}
