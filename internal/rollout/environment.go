package rollout

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/source"
)

var errHalted = errors.New("another cluster of its wave has failed")

// environment is one operator in one of its profile's environments.
type environment struct {
	profile.Environment
	operator *operator
	// previous is nil for the first.
	previous *environment
	waves    [][]*cluster
	// past is read once, and only if a trigger has found something to do.
	past func() (past, error)
}

// enter reads every kubeconfig of the environment, so that a missing one stops it before its first wave.
func (o *operator) enter(ctx context.Context, described profile.Environment, previous *environment) (*environment, error) {
	e := &environment{Environment: described, operator: o, previous: previous}
	e.past = sync.OnceValues(func() (past, error) {
		histories, err := e.histories(ctx)
		return pastOf(e.Name, histories, o.journal.earlier), err
	})
	for _, secrets := range described.Clusters() {
		var wave []*cluster
		for _, secret := range secrets {
			c, err := e.connect(ctx, secret)
			if err != nil {
				return nil, err
			}
			wave = append(wave, c)
		}
		e.waves = append(e.waves, wave)
	}
	return e, nil
}

func (e *environment) clusters() []*cluster { return slices.Concat(e.waves...) }

func (e *environment) carry(ctx context.Context) error {
	for _, wave := range e.waves {
		if err := e.carryAndReplan(ctx, wave); err != nil {
			return err
		}
	}
	return nil
}

// carryWave takes clusters side by side. After a failure the stages that have begun are seen to their end, and nothing else begins.
func carryWave(ctx context.Context, wave []*cluster) error {
	going, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	if slices.ContainsFunc(wave, func(c *cluster) bool { return c.last().failure() != nil }) {
		halt(errHalted)
	}
	failures := make([]error, len(wave))
	var group sync.WaitGroup
	for i, c := range wave {
		group.Go(func() {
			if err := c.carry(ctx, going); err != nil {
				failures[i] = c.named(err)
				halt(errHalted)
			}
		})
	}
	group.Wait()
	return gravest(failures)
}

// reached is the oldest version among the clusters: as far as the environment as a whole has come.
func (e *environment) reached() string {
	var oldest string
	for _, c := range e.clusters() {
		if oldest == "" || source.Newer(oldest, c.installed) {
			oldest = c.installed
		}
	}
	return oldest
}

// behind looks afresh for clusters that run something older than a version. The records know nothing of a rollback by hand.
func (e *environment) behind(ctx context.Context, version string) (lines []string, err error) {
	for _, c := range e.clusters() {
		found, err := c.look(ctx, c.session.Profile.Version)
		if err != nil {
			return nil, c.named(err)
		}
		if source.Newer(version, found.Installed.Version) {
			lines = append(lines, c.place()+" is back at "+found.Installed.Version)
		}
	}
	return lines, nil
}

// history is the runs that may have changed the release in one cluster, newest first.
type history struct {
	place string
	runs  []*record.Record
}

// histories reads the clusters' records afresh.
func (e *environment) histories(ctx context.Context) ([]history, error) {
	clusters := slices.DeleteFunc(e.clusters(), func(c *cluster) bool { return !c.reachable() })
	histories := make([]history, len(clusters))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(mostLooks)
	for i, c := range clusters {
		group.Go(func() error {
			records, err := c.session.Records.OfRelease(ctx, c.release)
			histories[i] = history{c.place(), slices.DeleteFunc(records, func(r *record.Record) bool { return !r.Wrote() || r.Undoes != "" })}
			return c.named(err)
		})
	}
	return histories, group.Wait()
}

// latest returns the newest run that went to a version, or nil.
func (h history) latest(version string) *record.Record {
	if at := slices.IndexFunc(h.runs, func(r *record.Record) bool { return source.Same(r.Target.Version, version) }); at >= 0 {
		return h.runs[at]
	}
	return nil
}
