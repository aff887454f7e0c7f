package crd

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/version"

	"belay/internal/fault"
	"belay/internal/kube"
)

// Migrate stores every object of the named CRDs in its storage version, moves managedFields off older versions, and
// trims storedVersions. If a value would not survive, it writes nothing and the error matches fault.ErrBlocked;
// the IDs of the findings in its report, given as accepted, let it go ahead. It resumes where an earlier call was killed.
func Migrate(ctx context.Context, c *kube.Client, names []string, concurrency int, accepted ...string) (Report, error) {
	s := newSession(c, Transition{Concurrency: concurrency, Accept: accepted})
	var routes []Route
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		routes = append(routes, Route{To: named(name)})
	}
	moves, err := collect(routes, func(r Route) (*move, error) {
		live, err := s.crds.Find(ctx, r.name())
		if err != nil {
			return nil, err
		}
		if live == nil {
			return nil, fault.BadInput("the cluster has none of that name; use the form plural.group")
		}
		return &move{goal: r.To, everything: len(live.Spec.Versions) > 1, stale: staleIn(live)}, nil
	})
	if err == nil {
		err = s.relocate(ctx, moves)
	}
	if errors.Is(err, errLossy) {
		err = fault.Blocked("%w", err)
	}
	return s.report(), err
}

// staleIn returns a test for the versions that are gone from a CRD, or are next to go.
func staleIn(def *CRD) func(string) bool {
	served, storage, stored := Served(def), Storage(def), def.Status.StoredVersions
	return func(name string) bool {
		return !slices.Contains(served, name) || version.CompareKubeAwareVersionStrings(name, storage) < 0 ||
			name != storage && slices.Contains(stored, name)
	}
}

func named(name string) *CRD {
	def := &CRD{}
	def.Name = name
	return def
}
