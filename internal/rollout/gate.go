package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"belay/internal/kube"
	"belay/internal/notify"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/rollout/launch"
)

const (
	defaultApprovalTimeout = 72 * time.Hour
	// margin is what a wait leaves of the engine's time, so that the rollout ends in its own words.
	margin = 5 * time.Minute

	noTimeout = "Start belay-rollout without a timeout; with tkn, that is --pipeline-timeout 0"
)

var errExpired = errors.New("nobody answered in time")

// lastMoment is when all waiting must end, or zero if the engine sets no limit.
func (r *rollout) lastMoment() time.Time {
	if deadline := r.launcher.Deadline(); !deadline.IsZero() {
		return deadline.Add(-margin)
	}
	return time.Time{}
}

// gate lets an attempt pass on evidence, or else on a person's approval of its very digest and plan.
func (c *cluster) gate(ctx, going context.Context, a *Attempt) error {
	if a.Stage != "" {
		return nil
	}
	if a.Approval == nil {
		reasons := objections(a, c.environment.AlwaysApproved())
		if len(reasons) == 0 {
			return nil
		}
		approval := &Approval{Request: c.nameOf(a, "approval"), Reasons: reasons}
		approval.Expires = time.Now().Add(cmp.Or(c.environment.ApprovalTimeout.Duration, defaultApprovalTimeout))
		if last := c.lastMoment(); !last.IsZero() && last.Before(approval.Expires) {
			slog.Warn("The run's own timeout cuts the wait for approval short. " + noTimeout)
			approval.Expires = last
		}
		text := fmt.Sprintf("%s waits for approval until %s, because %s", a.Version, stamp(approval.Expires), strings.Join(reasons, ", and "))
		if err := c.note(ctx, a, text, func() { a.Approval = approval }); err != nil {
			return err
		}
		notify.Send(ctx, c.home, c.session.Profile.Notify, notify.Message{
			Text: c.name + " " + text + ". The request is " + approval.Request + ".", Event: notify.AwaitingApproval,
			Run: c.settings.Run, Operator: c.name, Environment: c.environment.Name, From: a.From, To: a.Version,
		})
	}
	question := c.question(a)
	if a.Approval.Given.IsZero() {
		if err := c.ask(ctx, going, a, question); err != nil && !errors.Is(err, errHalted) {
			return err
		}
	}
	if err := c.launcher.Withdraw(ctx, question); err != nil {
		slog.Warn(fmt.Sprintf("The request %s was not closed: %v", question.Name, err))
	}
	if a.Approval.Given.IsZero() && a.State == "" {
		return errHalted
	}
	return nil
}

func (c *cluster) ask(ctx, going context.Context, a *Attempt, question launch.Question) error {
	open, cancel := context.WithDeadlineCause(going, a.Approval.Expires, errExpired)
	defer cancel()
	approved, err := false, context.Cause(open)
	if err == nil {
		slog.Info(question.Text)
		approved, err = c.launcher.Ask(open, question)
	}
	if err != nil {
		err = cmp.Or(context.Cause(open), err)
	}
	switch {
	case errors.Is(err, errExpired):
		return c.end(ctx, a, Refused, fmt.Sprintf("nobody answered the request %s by %s", question.Name, stamp(a.Approval.Expires)))
	case err != nil:
		return err
	case !approved:
		return c.end(ctx, a, Refused, "the request "+question.Name+" was closed without approval")
	}
	return c.note(ctx, a, "approved: "+question.Token, func() { a.Approval.Given = time.Now() })
}

func (c *cluster) question(a *Attempt) launch.Question {
	title := fmt.Sprintf("Upgrade %s in %s from %s to %s?", c.name, c.place(), a.From, a.Version)
	lines := []string{
		title,
		"Digest: " + a.Digest,
		fmt.Sprintf("Plan: %s, in run %s", a.Fingerprint, a.Plan),
		"Counts as refused after: " + stamp(a.Approval.Expires),
		"It needs approval because " + strings.Join(a.Approval.Reasons, ", and ") + ".",
	}
	for _, f := range a.Findings {
		lines = append(lines, fmt.Sprintf("[%s] %s: %s", f.Severity, f.ID, clipped(f.Message)))
	}
	return launch.Question{
		Name: a.Approval.Request, Labels: labelsOf(c.name), Title: title,
		Text: strings.Join(lines, "\n"), Token: a.Digest + "/" + a.Fingerprint,
	}
}

// admit returns true, with a slot taken, at a moment when a window is open. Otherwise it has ended the attempt, or has an error.
func (c *cluster) admit(ctx, going context.Context, a *Attempt) (bool, error) {
	for {
		if err := c.takeSlot(going); err != nil {
			return false, err
		}
		now := time.Now()
		opens := profile.NextOpening(c.environment.Windows, now)
		if last := c.lastMoment(); opens.After(now) && !last.IsZero() && opens.After(last) {
			c.slots.Release(1)
			return false, c.end(ctx, a, record.Blocked, fmt.Sprintf("the next window opens at %s, too late for the run's own timeout. %s", stamp(opens), noTimeout))
		}
		if !opens.After(now) {
			return true, nil
		}
		c.slots.Release(1)
		if err := c.note(ctx, a, "waiting for the window that opens at "+stamp(opens), func() {}); err != nil {
			return false, err
		}
		if err := kube.Pause(going, opens.Sub(now)); err != nil {
			return false, err
		}
	}
}

// confirmProfile ends a gated attempt if the profile has been edited since the rollout began, for the stage would read the new one.
func (c *cluster) confirmProfile(ctx context.Context, a *Attempt) error {
	if !a.gated() {
		return nil
	}
	operator := c.name
	if c.settings.Profile != "" {
		operator = ""
	}
	p, err := c.home.Profile(ctx, operator, c.settings.Profile)
	if err != nil || editionOf(p) == c.journal.Edition {
		return err
	}
	return c.end(ctx, a, record.Blocked, "the profile has changed since this rollout began. A new rollout takes it through every environment")
}

// confirmProof ends an attempt whose evidence has weakened during its waits, as when the version was undone in the previous environment.
func (c *cluster) confirmProof(ctx context.Context, a *Attempt) error {
	if a.Proof == nil {
		return nil
	}
	histories, err := c.environment.previous.histories(ctx)
	if err != nil {
		return err
	}
	now := proofOf(histories, a.From, a.Version)
	changes := slices.DeleteFunc(now.Doubts, func(doubt string) bool { return slices.Contains(a.Proof.Doubts, doubt) })
	if now.Disproof != "" {
		changes = append(changes, now.Disproof)
	} else if now.Digest != "" && now.Digest != a.Digest {
		changes = append(changes, "other bytes have been promoted there")
	}
	behind, err := c.environment.previous.behind(ctx, a.Version)
	if err != nil {
		return err
	}
	changes = append(changes, behind...)
	if len(changes) == 0 {
		return nil
	}
	return c.end(ctx, a, record.Blocked, fmt.Sprintf("the evidence from %s has changed: %s", c.environment.previous.Name, strings.Join(changes, ", and ")))
}

func stamp(t time.Time) string { return t.Format(time.RFC3339) }
