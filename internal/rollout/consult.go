package rollout

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/agent/advice"
	"belay/internal/record"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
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

// consult has a step look at a run, in a pod of its own under the reader's account. The advice is contained, and its
// fallbacks are unchecked. A step that fails is no error: the consultation says so, and the advice is empty.
func (c *cluster) consult(ctx, going context.Context, a *Attempt, step settings.Step, r *record.Record) (Consultation, advice.Advice, error) {
	if err := c.takeSlot(going); err != nil {
		return Consultation{}, advice.Advice{}, err
	}
	defer c.slots.Release(1)
	pipeline := map[settings.Step]string{settings.Review: launch.ReviewPipeline, settings.Replan: launch.ReplanPipeline}[step]
	child := c.child(a, pipeline, step.Name)
	child.Account, child.Params["run"] = launch.ReaderAccount, r.Run
	for _, unread := range []string{"values-secret", "version", "digest", "accept"} {
		delete(child.Params, unread)
	}
	asked := Consultation{Run: child.Name}
	if err := c.note(ctx, a, "asking "+step.Name+" in run "+child.Name, func() {}); err != nil {
		return asked, advice.Advice{}, err
	}
	ending, err := c.launcher.Run(ctx, child)
	if err == nil && ending.Error != "" {
		err = errors.New(ending.Error)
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

// collect moves advice from where the reader could change it to where it cannot.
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

// reference makes the journal an owner, so that what belongs to it is removed with it.
func (j *journal) reference(ctx context.Context) (metav1.OwnerReference, error) {
	secret, err := j.secrets().Get(ctx, j.name())
	if err != nil {
		return metav1.OwnerReference{}, err
	}
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID}, nil
}

// attempts returns copies of the attempts in this rollout and in the earlier ones, newest first.
func (j *journal) attempts() []Attempt {
	j.lock.Lock()
	defer j.lock.Unlock()
	var all []Attempt
	for _, each := range append([]*Journal{j.Journal}, j.earlier...) {
		for _, a := range slices.Backward(each.Attempts) {
			all = append(all, *a)
		}
	}
	return all
}
