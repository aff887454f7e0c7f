package rollout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"belay/internal/agent/advice"
	"belay/internal/agent/desk"
	"belay/internal/agent/witness"
	"belay/internal/record"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/stage"
)

// Consultation is what review or replan handed back about an attempt, as far as the rollout took it.
type Consultation struct {
	// Run is the child that was asked.
	Run string `json:"run,omitempty"`
	// Advice names the Secret, beside the journal, that holds the whole advice and its trail.
	Advice string `json:"advice,omitempty"`
	// Model says whether one was asked, and how that went.
	Model string `json:"model,omitempty"`
	// Error says why no advice came back.
	Error string `json:"error,omitempty"`
}

// consult has a step look at a run, in a pod of its own under the advisor's account. The advice is contained, and its
// fallbacks are unchecked. A step that fails is no error: the consultation says so, and the advice is empty.
func (c *cluster) consult(ctx, going context.Context, a *Attempt, step settings.Step, r *record.Record, notes []source.Note) (Consultation, advice.Advice, error) {
	if err := c.takeSlot(going); err != nil {
		return Consultation{}, advice.Advice{}, err
	}
	defer c.slots.Release(1)
	pipeline := map[settings.Step]string{settings.Review: launch.ReviewPipeline, settings.Replan: launch.ReplanPipeline}[step]
	child := c.child(a, pipeline, step.Name)
	child.Account, child.Params = launch.AdvisorAccount, map[string]string{"run": r.Run, "briefing": child.Name, "timeout": child.Params["timeout"]}
	asked := Consultation{Run: child.Name}
	if err := c.note(ctx, a, "asking "+step.Name+" in run "+child.Name, func() {}); err != nil {
		return asked, advice.Advice{}, err
	}
	var seen *witness.Witness
	s, err := c.sessionOf(ctx, a, r)
	if err == nil {
		seen, err = witness.Gather(ctx, *s, c.origin, notes)
	}
	if err == nil {
		err = c.attend(ctx, child, seen)
	}
	var given advice.Advice
	if err == nil {
		given, err = c.collect(ctx, advice.Name(step.Name, r), child.Name)
	}
	if ctx.Err() != nil {
		return asked, advice.Advice{}, context.Cause(ctx)
	}
	if err != nil {
		asked.Error = clipped(c.home.Secrets.Text(err.Error()))
		return asked, advice.Advice{}, nil
	}
	asked.Advice, asked.Model = child.Name, given.Model
	return asked, given, nil
}

// sessionOf is the view that an attempt's run had.
func (c *cluster) sessionOf(ctx context.Context, a *Attempt, r *record.Record) (*stage.Session, error) {
	s := *c.session
	s.Record, s.Settings.ValuesSecret = r, a.ValuesSecret
	return &s, s.UseProfile(ctx, c.profile)
}

// attend briefs a child, runs it, and answers its questions meanwhile. If this pod is stopped, the desk stays for the child.
func (c *cluster) attend(ctx context.Context, child launch.Child, seen *witness.Witness) error {
	d := desk.Desk{Client: c.home.Client, Namespace: settings.AdviceNamespace, Name: child.Name}
	if err := (record.Store{Client: d.Client, Namespace: d.Namespace}).Prepare(ctx); err != nil {
		return err
	}
	if err := d.Brief(ctx, seen.Briefing(ctx)); err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	var server sync.WaitGroup
	server.Go(func() {
		if err := d.Serve(serving, seen.Answer); serving.Err() == nil {
			slog.Warn(fmt.Sprintf("The questions of run %s go unanswered: %v", child.Name, err))
		}
	})
	ending, err := c.launcher.Run(ctx, child)
	stop()
	server.Wait()
	if err := d.Clear(ctx); err != nil && ctx.Err() == nil {
		slog.Warn("A briefing was not removed: " + err.Error())
	}
	if err == nil && ending.Error != "" {
		return errors.New(ending.Error)
	}
	return err
}

// collect moves advice from where the advisor could change it to where it cannot.
func (c *cluster) collect(ctx context.Context, handedIn, kept string) (advice.Advice, error) {
	own := advice.Box{Client: c.home.Client, Namespace: c.home.Namespace}
	if given, err := own.Get(ctx, kept); err == nil {
		return given, nil
	}
	theirs := advice.Box{Client: c.home.Client, Namespace: settings.AdviceNamespace}
	given, err := theirs.Get(ctx, handedIn)
	if err != nil {
		return given, err
	}
	given = given.Contained(c.home.Secrets)
	owner, err := c.journal.reference(ctx)
	if err == nil {
		err = own.Put(ctx, kept, given, owner)
	}
	if err != nil {
		return given, err
	}
	if err := theirs.Delete(ctx, handedIn); err != nil {
		slog.Warn("Advice that has been collected was not removed: " + err.Error())
	}
	return given, nil
}
