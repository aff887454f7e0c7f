package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/lease"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/step"
)

const (
	// leaseWait outlasts the Lease of a pod that was killed. leasePause spares the API server during a wait of days.
	leaseWait  = 15 * time.Second
	leasePause = 15 * time.Second
)

// operator is one profile's part of a rollout.
type operator struct {
	*rollout
	name    string
	profile *profile.Profile
	origin  source.Source
	journal *journal
	// edition stands for the profile as it was read.
	edition string

	needs []*operator
	// passed has a channel for each environment, which closes when the operator is through it. done closes at its end.
	passed map[string]chan struct{}
	done   chan struct{}
	// broke is set, before either closes, if a stage has failed.
	broke atomic.Bool

	// These are read once it is done.
	clusters []*cluster
	// helped are the dependencies that its fallbacks have carried.
	helped   []*operator
	findings []finding.Finding
	stopped  standstill
	err      error
}

// standstill is a reason for not going on that is no error.
type standstill struct {
	state  record.State
	reason string
}

func (r *rollout) newOperator(name string, p *profile.Profile, unreadable error) *operator {
	o := &operator{rollout: r, name: name, profile: p, err: unreadable, passed: map[string]chan struct{}{}, done: make(chan struct{})}
	if p != nil {
		o.edition = editionOf(p)
		for _, e := range p.Route() {
			o.passed[e.Name] = make(chan struct{})
		}
	}
	return o
}

func editionOf(p *profile.Profile) string {
	// A profile came from YAML, so it encodes.
	text, _ := json.Marshal(p)
	return key(string(text))
}

func (o *operator) carry(ctx context.Context) {
	defer close(o.done)
	if o.err == nil && o.settings.Until != "" {
		_, o.err = o.profile.Environment(o.settings.Until)
	}
	if o.err == nil {
		o.origin, o.err = source.Open(ctx, o.profile, o.home.Secret)
	}
	if o.err == nil {
		o.err = o.alone(ctx, o.travel)
	}
	if status := step.ExitStatus(o.err); o.journal.upgraded() && (status == step.ExitFailed || status == step.ExitOutcomeUnknown) {
		o.broke.Store(true)
	}
}

// alone calls work while no other rollout carries the operator, so that the same event, delivered twice, makes one upgrade.
// A schedule does not queue behind a rollout that may wait for days: it comes again.
func (o *operator) alone(ctx context.Context, work func(context.Context) error) error {
	if err := (record.Store{Client: o.home.Client, Namespace: o.home.Namespace}).Prepare(ctx); err != nil {
		return err
	}
	for {
		waiting, cancel := context.WithTimeout(ctx, leaseWait)
		held, err := lease.Acquire(waiting, o.home.Client, o.home.Namespace, "belay-rollout-"+key(o.name), "rollout "+o.settings.Run+" of "+o.name)
		cancel()
		switch {
		case err == nil:
			return o.holding(ctx, held, work)
		case !errors.Is(err, lease.ErrHeld):
			return err
		case o.settings.Trigger == settings.BySchedule:
			o.stopped = standstill{Held, "another rollout is carrying it"}
			return nil
		}
		if err := kube.Pause(ctx, leasePause); err != nil {
			return err
		}
	}
}

func (o *operator) holding(ctx context.Context, held *lease.Lease, work func(context.Context) error) (err error) {
	defer held.Release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(held.Held(), func() { cancel(launch.Unknown("another rollout has taken the operator over")) })()
	fenced := o.home
	fenced.Client = o.home.Client.Unfenced()
	fenced.Client.Fence = held.Fence
	if o.journal, err = openJournal(ctx, fenced, o.name, o.edition, o.settings); err != nil {
		return err
	}
	defer o.journal.prune(ctx)
	return work(ctx)
}

// travel goes through the environments in order, and halts at the first that fails.
func (o *operator) travel(ctx context.Context) error {
	o.withdrawUndone(ctx)
	o.listAhead(ctx)
	var previous *environment
	for _, described := range o.profile.Route() {
		broken, err := o.awaitNeeds(ctx, described.Name)
		if err != nil {
			return err
		}
		if broken != "" {
			o.stopped = standstill{Halted, "the upgrade of its dependency " + broken + " failed"}
			return nil
		}
		current, err := o.enter(ctx, described, previous)
		if err != nil {
			return err
		}
		o.clusters = append(o.clusters, current.clusters()...)
		if err := current.carry(ctx); err != nil {
			return err
		}
		close(o.passed[described.Name])
		if previous = current; described.Name == o.settings.Until {
			break
		}
	}
	return nil
}

// listAhead has the source's versions ready by the time that the dependencies are through, so that a chain of
// operators does not wait for one source after another. The first look reports a failure.
func (o *operator) listAhead(ctx context.Context) {
	if len(o.needs) > 0 && o.looks.Acquire(ctx, 1) == nil {
		defer o.looks.Release(1)
		_, _ = o.origin.Versions(ctx)
	}
}

// awaitNeeds waits until each dependency is through the environment of this name, or through all of its own if it has none such.
// One that was blocked or held is still as it was, and the plan will tell whether that is enough.
func (o *operator) awaitNeeds(ctx context.Context, environment string) (broken string, err error) {
	for _, need := range o.needs {
		select {
		case <-need.passed[environment]:
		case <-need.done:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		if need.broke.Load() {
			return need.name, nil
		}
	}
	return "", nil
}
