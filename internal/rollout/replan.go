package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"

	"belay/internal/agent/advice"
	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/gitops"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/settings"
)

// Replan is the diagnosis of an attempt that failed or was blocked, and what came of it.
type Replan struct {
	Consultation
	Cause string `json:"cause,omitempty"`
	// Fallbacks are the proposals that passed the rollout's own check, in order.
	Fallbacks []fallback.Fallback `json:"fallbacks,omitempty"`
	// Taken is the one that the rollout carried out. Without one it holds, and Note hands over to a person.
	Taken       *fallback.Fallback `json:"taken,omitempty"`
	Note        string             `json:"note,omitempty"`
	PullRequest *gitops.Proposal   `json:"pullRequest,omitempty"`
}

// carryAndReplan carries a wave, and has each failure diagnosed once the wave has halted. It goes on if a fallback has begun.
func (e *environment) carryAndReplan(ctx context.Context, wave []*cluster) error {
	for {
		failure := carryWave(ctx, wave)
		if failure == nil || ctx.Err() != nil {
			return failure
		}
		for _, c := range wave {
			if err := c.replan(ctx, c.last()); err != nil {
				return gravest([]error{failure, c.named(err)})
			}
		}
		if last := wave[0].last(); len(wave) > 1 || last == nil || last.Fallback == nil || last.Plan != "" || last.State != "" {
			return failure
		}
	}
}

// replan ends with a new attempt begun, or with a hand-over note.
func (c *cluster) replan(ctx context.Context, a *Attempt) error {
	if a.failure() == nil || a.State == Refused || a.Plan == "" || a.Replan != nil && a.Replan.Note != "" {
		return nil
	}
	r, err := c.session.Records.Find(ctx, cmp.Or(a.Stage, a.Plan), c.release)
	if err != nil || r == nil || !advice.NeedsReplan(r) {
		return err
	}
	if known := c.diagnosedBefore(a); known != nil {
		return c.note(ctx, a, "nothing has changed since run "+known.Run+" diagnosed this", func() { a.Replan = known })
	}
	facts, err := c.facts(ctx, a, r)
	if err != nil {
		return err
	}
	if a.Replan == nil {
		if err := c.diagnose(ctx, a, facts); err != nil {
			return err
		}
	}
	for _, f := range a.Replan.Fallbacks {
		if f.Kind == fallback.Hold {
			break
		}
		objection, err := c.take(ctx, a, facts, f)
		if objection == "" || err != nil {
			return err
		}
		if err := c.note(ctx, a, fmt.Sprintf("proposed, and not carried out since %s: %s", objection, f), func() {}); err != nil {
			return err
		}
	}
	return c.hold(ctx, a, facts)
}

// diagnosedBefore spares a schedule from asking again, each time, about one blocked plan.
func (c *cluster) diagnosedBefore(a *Attempt) *Replan {
	if c.settings.Trigger == settings.ByPerson || a.Stage != "" || a.Replan != nil {
		return nil
	}
	for _, before := range c.journal.attempts() {
		same := before.Environment == a.Environment && before.Cluster == a.Cluster && before.Fingerprint == a.Fingerprint && before.Stage == ""
		held := before.Replan != nil && before.Replan.Note != "" && before.Replan.Error == ""
		// A fallback that could not be carried out then may be possible now.
		if same && held && a.Fingerprint != "" && (c.mayAct() != "" || len(before.Replan.Fallbacks) == 1) {
			return before.Replan
		}
	}
	return nil
}

// facts are read by the rollout itself, so that no check rests on what the step says.
func (c *cluster) facts(ctx context.Context, a *Attempt, r *record.Record) (*evidence.Case, error) {
	s, err := c.sessionOf(ctx, a, r)
	if err != nil {
		return nil, err
	}
	return evidence.Gather(ctx, s, c.origin)
}

func (c *cluster) diagnose(ctx context.Context, a *Attempt, facts *evidence.Case) error {
	asked, given, err := c.consult(ctx, ctx, a, settings.Replan, facts.Record, evidence.Notes(ctx, c.origin, facts.Record))
	if err != nil {
		return err
	}
	replan := &Replan{Consultation: asked, Cause: given.Causes()}
	if asked.Error != "" {
		replan.Cause = "No diagnosis came back: " + asked.Error
	}
	for _, proposed := range given.Fallbacks {
		f, objection := fallback.Check(facts, proposed)
		if objection != nil {
			if err := c.note(ctx, a, fmt.Sprintf("refused the proposal to %s: %v", evidence.Clip(proposed.String(), 200), objection), func() {}); err != nil {
				return err
			}
		} else if f.Kind != fallback.Hold {
			replan.Fallbacks = append(replan.Fallbacks, f)
		}
	}
	replan.Fallbacks = append(replan.Fallbacks, fallback.Fallback{Kind: fallback.Hold})
	return c.note(ctx, a, fmt.Sprintf("diagnosed: %s The fallbacks: %q. %s", replan.Cause, replan.Fallbacks, asked.Model), func() { a.Replan = replan })
}

// hold hands over to a person. A pull request that cannot be opened loses nothing, since the journal has the note.
func (c *cluster) hold(ctx context.Context, a *Attempt, facts *evidence.Case) error {
	var tried []string
	for _, before := range c.ownAttempts() {
		if before.Replan != nil && before.Replan.Taken != nil {
			tried = append(tried, fmt.Sprintf("After %s was %s: %s.", before.Version, before.State, before.Replan.Taken))
		}
	}
	given := advice.Advice{Cause: a.Replan.Cause, Fallbacks: a.Replan.Fallbacks, Model: cmp.Or(a.Replan.Model, "None was asked.")}
	note := c.home.Secrets.Text(given.Note(facts, tried))
	slog.Info(note)
	text := "holding, with a hand-over note"
	proposal, err := c.proposeFallback(ctx, a, c.home.Secrets.Text(advice.PublicNote(facts, a.Replan.Fallbacks, tried)))
	if err != nil {
		text += ". Its pull request was not opened: " + err.Error()
	} else if proposal != nil {
		text += ", and the pull request " + proposal.URL
	}
	return c.note(ctx, a, text, func() { a.Replan.Note, a.Replan.PullRequest = note, proposal })
}

// proposeFallback opens a pull request if a repository is set, and there is something to change.
func (c *cluster) proposeFallback(ctx context.Context, a *Attempt, note string) (*gitops.Proposal, error) {
	repository := c.profile.Agent.Proposals
	if route := c.profile.Route(); repository == (profile.GitOps{}) && route[len(route)-1].Proposed() {
		repository = route[len(route)-1].GitOps
		repository.File = path.Join("belay/proposals", c.name+".md")
	}
	at := slices.IndexFunc(a.Replan.Fallbacks, func(f fallback.Fallback) bool { return f.Kind != fallback.Hold && f.Kind != fallback.Retry })
	if repository == (profile.GitOps{}) || at < 0 {
		return nil, nil
	}
	login, err := c.login(ctx, repository)
	if err != nil {
		return nil, err
	}
	title := c.home.Secrets.Text(fmt.Sprintf("%s %s is %s: %s", c.name, a.Version, a.State, a.Replan.Fallbacks[at]))
	proposal, err := gitops.Propose(ctx, repository, login, gitops.Change{Operator: c.name, Document: []byte(note), Title: title, Body: note})
	if err == nil && proposal.State != gitops.Open {
		err = errors.New("a person has closed or merged the same one before")
	}
	if err != nil {
		return nil, err
	}
	return &proposal, nil
}
