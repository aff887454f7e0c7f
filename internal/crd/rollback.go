package crd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"belay/internal/finding"
	"belay/internal/kube"
)

// lastCall is how long a rollback waits for the failed release's conversion webhook, if the old one can do its work.
const lastCall = 10 * time.Second

// Retreat serves again what the old operator needs, and gives conversion back to it. Call it before the old workloads
// are written: objects that Contract has moved go back first, while the new conversion webhook may still answer.
func Retreat(ctx context.Context, c *kube.Client, t Transition) error {
	_, err := run(c, t, func(s *session, routes []Route) error {
		return each(slices.DeleteFunc(routes, func(r Route) bool { return r.From == nil }), func(r Route) error {
			live, err := s.crds.Find(ctx, r.name())
			if live == nil || err != nil || live.DeletionTimestamp != nil {
				return err
			}
			if err := s.takeBack(ctx, r, live); err != nil {
				return err
			}
			return s.handBack(ctx, r)
		})
	})
	return err
}

// takeBack undoes Contract's move of the storage version, using the conversion that made it.
func (s *session) takeBack(ctx context.Context, r Route, live *CRD) error {
	if !r.needsTakingBack(live) {
		return nil
	}
	interim, next := r.Interim(), Storage(r.To)
	t := s.Transition
	if r.oldConvertsNew() {
		t.Timeout = min(t.Timeout, lastCall)
	}
	apart := newSession(s.client, t)
	apart.limits = s.limits
	err := apart.relocate(ctx, []move{{
		goal: r.From, everything: true, fallback: next,
		stage: func(live *CRD, accept rules) *CRD { return storingIn(widened(live, r.From, accept), interim) },
		stale: func(version string) bool { return !Serves(r.From, version) },
	}})
	switch {
	case err == nil:
		return nil
	case r.oldConvertsNew() && ctx.Err() == nil && !errors.Is(err, kube.ErrOutcomeUnknown):
		slog.Warn(fmt.Sprintf("Leaving the way back from %s to the old operator: %v", next, err))
		return nil
	default:
		return fmt.Errorf("objects may be stored in %s, which only the new operator can convert: %w", next, err)
	}
}

func (r Route) needsTakingBack(live *CRD) bool {
	return Webhook(live) != nil && Storage(r.To) != r.Interim() && r.reached(live, Storage(r.To))
}

// oldConvertsNew reports whether the old operator's webhook knows the new storage version.
func (r Route) oldConvertsNew() bool {
	return Webhook(r.From) != nil && Version(r.From, Storage(r.To)) != nil
}

// reached reports whether the transition has stored objects in the version, or may do so now.
func (r Route) reached(live *CRD, version string) bool {
	return version != Storage(r.From) && (Storage(live) == version ||
		slices.Contains(live.Status.StoredVersions, version) && !slices.Contains(r.From.Status.StoredVersions, version))
}

func (s *session) handBack(ctx context.Context, r Route) error {
	_, err := s.advance(ctx, r.From, leaveMarks, func(live *CRD, accept rules) *CRD { return r.handed(live, r.From, accept) })
	return err
}

// Restore makes the CRDs what they were, from any point of the transition. Call it after Retreat, once the old workloads
// are written. CRDs that the transition added stay, and so do fields in which users have set values since.
// A CRD that someone deleted is passed over: it comes back from the backup, with its objects.
func Restore(ctx context.Context, c *kube.Client, t Transition) (Report, error) {
	return run(c, t, func(s *session, routes []Route) error {
		var mu sync.Mutex
		var present []Route
		moves, err := collect(routes, func(r Route) (*move, error) {
			live, err := s.crds.Find(ctx, r.name())
			if live == nil || err != nil {
				return nil, err
			}
			if r.From == nil {
				s.leave(live)
				return nil, nil
			}
			// After a failed Retreat, the old release's conversion would garble what the new one stored.
			if r.needsTakingBack(live) && !r.oldConvertsNew() {
				return nil, fmt.Errorf("it is left as it is, because objects may be stored in %s, which only the new operator can convert", Storage(r.To))
			}
			mu.Lock()
			defer mu.Unlock()
			present = append(present, r)
			return r.closingMove(live, r.From, strandsStored(live, r.From) || r.reached(live, r.Interim()) || r.reached(live, Storage(r.To))), nil
		})
		// A CRD that cannot go back is no reason to leave the others as they are.
		err = errors.Join(err, s.relocate(ctx, moves))
		return errors.Join(err, each(present, func(r Route) error { return s.narrow(ctx, r.From, backward) }))
	})
}

func (s *session) leave(live *CRD) {
	s.saw(live)
	s.find(finding.Info(finding.CRDLeftInPlace, live.Name, Ref(live), "The upgrade added this CRD. It stays, since deleting it would delete its objects."))
}
