package crd

import (
	"context"
	"slices"
	"sync"

	"belay/internal/kube"
)

// Expand brings the CRDs to a state that both operators can work with, and creates the new ones. It removes nothing.
// The storage version moves only if the new release could not read the old one: see Route.Interim.
func Expand(ctx context.Context, c *kube.Client, t Transition) (Report, error) {
	return run(c, t, func(s *session, routes []Route) error {
		moves, err := collect(routes, func(r Route) (*move, error) {
			r, err := s.start(ctx, r)
			if err != nil {
				return nil, err
			}
			live, err := s.advance(ctx, r.To, addMarks, r.expanded)
			if err != nil || !r.rewritesEarly(live) {
				return nil, err
			}
			interim := r.Interim()
			return &move{
				goal: r.To, everything: true, fallback: Storage(r.From),
				stage: func(live *CRD, accept rules) *CRD { return storingIn(r.expanded(live, accept), interim) },
				stale: func(version string) bool { return !Serves(r.To, version) },
			}, nil
		})
		if err != nil {
			return err
		}
		return s.relocate(ctx, moves)
	})
}

// Handover gives conversion to the new operator and serves its versions. Call it once the new workloads are written.
// It waits for them only where that cannot keep them from turning ready.
func Handover(ctx context.Context, c *kube.Client, t Transition) error {
	_, err := run(c, t, func(s *session, routes []Route) error {
		routes = slices.DeleteFunc(routes, func(r Route) bool { return r.From == nil || !r.Converted() })
		// No CRD waits before all serve what the new pods may need.
		if err := each(routes, func(r Route) error { return s.serveEarly(ctx, r) }); err != nil {
			return err
		}
		return each(slices.DeleteFunc(routes, func(r Route) bool { return !r.movesService() }), func(r Route) error {
			if err := s.awaitEndpoints(ctx, Webhook(r.To).Service); err != nil {
				return err
			}
			_, err := s.advance(ctx, r.To, addMarks, func(live *CRD, accept rules) *CRD { return r.handed(live, r.To, accept) })
			return err
		})
	})
	return err
}

// serveEarly hands over at once, except that a working conversion stays until the Service that replaces it has a pod.
func (s *session) serveEarly(ctx context.Context, r Route) error {
	_, err := s.advance(ctx, r.To, addMarks, func(live *CRD, accept rules) *CRD {
		next := r.handed(live, r.To, accept)
		if r.movesService() {
			next.Spec.Conversion = live.Spec.Conversion
		}
		return next
	})
	return err
}

// movesService reports whether conversion goes to another Service, and the old conversion can stand in until then.
// The strategy None cannot stand in for a new version: it would hand out unconverted objects.
func (r Route) movesService() bool {
	from, to := Webhook(r.From), Webhook(r.To)
	switch {
	case to == nil || to.Service == nil:
		return false
	case from == nil:
		return len(Served(r.To)) > 1 && !slices.ContainsFunc(Served(r.To), func(version string) bool { return !Serves(r.From, version) })
	default:
		return from.Service == nil || from.Service.Name != to.Service.Name || from.Service.Namespace != to.Service.Namespace
	}
}

// Contract makes the CRDs what the release ships. It proves the conversion of all before it rewrites an object of any,
// and rewrites all before it narrows any. Fields in which objects hold values stay, unless their loss was accepted.
func Contract(ctx context.Context, c *kube.Client, t Transition) (Report, error) {
	return run(c, t, func(s *session, routes []Route) error {
		moves, err := collect(routes, func(r Route) (*move, error) {
			live, err := s.observe(ctx, r.name())
			if err != nil {
				return nil, err
			}
			if r.From == nil {
				r.From = live
			}
			resumed := Storage(r.From) != Storage(r.To) && !storedOnlyIn(live, Storage(r.To))
			return r.closingMove(live, r.To, resumed || mustRewrite(live, r.To)), nil
		})
		if err != nil {
			return err
		}
		if err := s.relocate(ctx, moves); err != nil {
			return err
		}
		return each(routes, func(r Route) error { return s.narrow(ctx, r.To, forward) })
	})
}

// start creates a new CRD. One that the plan did not see is taken as it is now.
func (s *session) start(ctx context.Context, r Route) (Route, error) {
	if r.From != nil {
		return r, nil
	}
	if err := s.ensure(ctx, r.To); err != nil {
		return r, err
	}
	live, err := s.observe(ctx, r.name())
	return Route{From: live, To: r.To}, err
}

// closingMove returns what objects need before a CRD can get the goal's spec, or nil.
func (r Route) closingMove(live, goal *CRD, everything bool) *move {
	if !everything && len(retiring(live, goal)) == 0 {
		return nil
	}
	return &move{
		goal: goal, everything: everything, fallback: r.Interim(),
		stage: func(live *CRD, accept rules) *CRD { return storingIn(r.handed(live, goal, accept), Storage(goal)) },
		stale: func(version string) bool { return !Serves(goal, version) },
	}
}

// collect prepares each route, and returns the moves that they need.
func collect(routes []Route, prepare func(Route) (*move, error)) ([]move, error) {
	var mu sync.Mutex
	var moves []move
	err := each(routes, func(r Route) error {
		m, err := prepare(r)
		if m != nil {
			mu.Lock()
			defer mu.Unlock()
			moves = append(moves, *m)
		}
		return err
	})
	return moves, err
}
