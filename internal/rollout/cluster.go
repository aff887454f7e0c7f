package rollout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"time"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/lease"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/stage"
	"belay/internal/stage/detect"
	"belay/internal/step"
)

// abandonedAfter is how long another run may be idle between its steps.
const abandonedAfter = 5 * time.Minute

// cluster is one operator in one cluster.
type cluster struct {
	*operator
	environment *environment
	secret      string
	// session is the view that a stage would have here. The rollout only reads through it.
	session *stage.Session
	release release.ID

	// installed is the version last seen, and held says why a newer one is not taken.
	installed, held string
	// stale means that, being held, it does not run the profile's present values or manifests.
	stale bool
}

func (e *environment) connect(ctx context.Context, secret string) (*cluster, error) {
	o := e.operator
	c := &cluster{operator: o, environment: e, secret: secret}
	s := &stage.Session{Settings: o.settings.Stage(), Home: o.home, Result: &stage.Result{Result: step.Result{Secrets: o.home.Secrets}}}
	s.Settings.Environment, s.Settings.KubeconfigSecret = e.Name, secret
	err := s.UseProfile(ctx, o.profile)
	if err == nil {
		s.Cluster, err = o.home.Cluster(ctx, secret)
	}
	if err == nil && c.reachable() {
		c.release, err = s.NamedRelease()
	}
	s.Records = record.Store{Client: s.Cluster, Namespace: s.Settings.RecordNamespace}
	c.session = s
	return c, c.named(err)
}

// reachable is false for an environment that is known only through its Git repository.
func (c *cluster) reachable() bool {
	return c.secret != "" || !c.environment.Proposed() || c.environment.previous == nil
}

// place names the cluster for people.
func (c *cluster) place() string {
	switch {
	case c.environment.Name == "":
		return "this cluster"
	case len(c.environment.Waves) == 0:
		return c.environment.Name
	}
	return path.Join(c.environment.Name, c.secret)
}

func (c *cluster) named(err error) error {
	if err == nil || c.environment.Name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", c.place(), err)
}

func (c *cluster) last() *Attempt { return c.journal.last(c.environment.Name, c.secret) }

// carry makes one attempt after another, until there is no hop left or one does not succeed.
// going ends when the wave is halted: waits end with it, and a stage that has begun does not.
func (c *cluster) carry(ctx, going context.Context) error {
	for {
		a := c.last()
		if a == nil || a.succeeded() {
			var err error
			if a, err = c.next(going, a); a == nil {
				if err == nil && c.held != "" {
					// A source that cannot offer the installed version again has changed too.
					changed, unknown := c.differs(going, c.installed)
					c.stale = changed || unknown != nil
				}
				return unlessHalted(going, err)
			}
			if err := c.begin(ctx, a); err != nil {
				return err
			}
		}
		if a.State == "" {
			if err := c.perform(ctx, going, a); err != nil {
				return err
			}
		}
		if !a.succeeded() {
			return a.failure()
		}
	}
}

func unlessHalted(going context.Context, err error) error {
	if errors.Is(context.Cause(going), errHalted) {
		return nil
	}
	return err
}

// next observes the cluster and returns the attempt that is due, or nil.
func (c *cluster) next(ctx context.Context, previous *Attempt) (*Attempt, error) {
	if due, err := c.observe(ctx); !due {
		return nil, err
	}
	offered, err := c.origin.Versions(ctx)
	if err != nil {
		return nil, err
	}
	var ahead lead
	if before := c.environment.previous; before != nil {
		if at := slices.IndexFunc(before.clusters(), func(other *cluster) bool { return other.stale }); at >= 0 {
			c.held = "the profile's values or manifests have changed, and have not gone through " + before.clusters()[at].place()
			return nil, nil
		}
		ahead.version = before.reached()
		if ahead.histories, err = before.histories(ctx); err != nil {
			return nil, err
		}
	}
	hops, err := route(c.installed, offered, c.policy(), ahead)
	if err != nil {
		return nil, err
	}
	if len(hops) == 0 {
		// The version stays, and the profile's values may still have changed.
		if due, err := c.differs(ctx, c.installed); !due {
			return nil, err
		}
		hops = []source.Version{{Number: c.installed}}
	}
	a := &Attempt{From: c.installed, Version: hops[0].Number, Tag: hops[0].Tag, Goal: hops[len(hops)-1].Number}
	if previous != nil && source.Same(previous.Version, a.Version) {
		return nil, nil
	}
	if c.environment.previous != nil {
		a.Proof = new(proofOf(ahead.histories, a.From, a.Version))
		a.Digest, c.held = a.Proof.Digest, a.Proof.Disproof
	}
	// After a detour, the version that failed is due again.
	detoured := previous != nil && previous.Fallback != nil
	if c.held == "" && c.settings.Trigger != settings.ByPerson && !detoured {
		past, err := c.environment.past()
		if err != nil {
			return nil, err
		}
		c.held = past.holds(a.Version, a.Goal)
	}
	if c.held != "" {
		return nil, nil
	}
	return a, nil
}

// observe learns the installed version, and reports whether the source may have something else for it.
func (c *cluster) observe(ctx context.Context) (due bool, err error) {
	if err := context.Cause(ctx); err != nil {
		return false, err
	}
	if c.environment.Proposed() {
		return c.observeGit(ctx)
	}
	if err := c.awaitOthers(ctx); err != nil {
		return false, err
	}
	return c.differs(ctx, c.session.Profile.Version)
}

// differs reports whether a stage that asks for this version or constraint would have anything to do.
func (c *cluster) differs(ctx context.Context, version string) (bool, error) {
	if c.environment.Proposed() {
		return false, nil
	}
	found, err := c.look(ctx, version)
	if err != nil {
		return false, err
	}
	c.installed = found.Installed.Version
	return !found.UpToDate, nil
}

func (c *cluster) look(ctx context.Context, version string) (*detect.Sighting, error) {
	if err := c.looks.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.looks.Release(1)
	s, p := *c.session, *c.session.Profile
	s.Profile, p.Version = &p, version
	return detect.Look(ctx, &s, c.release, c.origin)
}

// awaitOthers waits out a run that someone else started. Until it ends, Helm may call a version deployed that is yet to be verified.
func (c *cluster) awaitOthers(ctx context.Context) error {
	for announced := ""; ; {
		others, err := c.session.Records.Reserving(ctx, c.release)
		if err != nil || len(others) == 0 {
			return err
		}
		other := others[0]
		working, err := lease.Taken(ctx, c.session.Cluster, c.session.Records.Namespace, stage.LeaseName(c.release))
		if err != nil {
			return err
		}
		if !working && time.Since(other.Updated) > abandonedAfter {
			return fault.Blocked("run %s has not finished with release %s, and has been idle since %s. Undo it with belay-rollback, or let belay-upgrade settle it",
				other.Run, c.release, stamp(other.Updated))
		}
		if announced != other.Run {
			slog.Info(fmt.Sprintf("%s in %s: waiting for run %s", c.name, c.place(), other.Run))
			announced = other.Run
		}
		if err := kube.Pause(ctx, 2*time.Second); err != nil {
			return err
		}
	}
}
