package crd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"belay/internal/finding"
	"belay/internal/kube"
)

const (
	defaultConcurrency = 32
	// crdsAtOnce is low because each write to a CRD makes the API server compile its schemas.
	crdsAtOnce = 8
)

// session is one call's access to the cluster, and what it has seen so far.
type session struct {
	Transition
	client *kube.Client
	crds   kube.API[CRD]
	// slots bounds the requests for objects, over all CRDs.
	slots chan struct{}

	mu       sync.Mutex
	facts    map[string]Facts
	findings []finding.Finding
}

func newSession(c *kube.Client, t Transition) *session {
	t.Timeout = cmp.Or(t.Timeout, c.Patience)
	if t.Concurrency < 1 {
		t.Concurrency = defaultConcurrency
	}
	c = c.WithPatience(t.Timeout)
	return &session{Transition: t, client: c, crds: kube.For[CRD](c, kube.CRDs, ""), slots: make(chan struct{}, t.Concurrency), facts: map[string]Facts{}}
}

// run gives the routes of a transition to act, and reports what it did even if it failed.
func run(c *kube.Client, t Transition, act func(*session, []Route) error) (Report, error) {
	routes, err := t.Routes()
	if err != nil {
		return Report{}, err
	}
	s := newSession(c, t)
	err = act(s, routes)
	return s.report(), err
}

// each works on several CRDs at once. One failure does not cut the others short, so none is left with a write in flight.
func each[T interface{ name() string }](s *session, items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(min(crdsAtOnce, s.Concurrency))
	failures := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			if err := work(item); err != nil {
				failures[i] = fmt.Errorf("CRD %s: %w", item.name(), err)
			}
			return nil
		})
	}
	return errors.Join(append(failures, group.Wait())...)
}

func (r Route) name() string { return r.To.Name }

// spawn runs work in the group once a slot is free.
func (s *session) spawn(ctx context.Context, group *errgroup.Group, work func() error) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case s.slots <- struct{}{}:
	}
	group.Go(func() error {
		defer func() { <-s.slots }()
		return work()
	})
	return nil
}

func (s *session) note(name string, change func(*Facts)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	facts := s.facts[name]
	facts.Name = name
	change(&facts)
	s.facts[name] = facts
}

func (s *session) saw(def *CRD) {
	s.note(def.Name, func(f *Facts) {
		f.Served, f.Storage, f.StoredVersions = Served(def), Storage(def), def.Status.StoredVersions
	})
}

func (s *session) find(findings ...finding.Finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.findings = append(s.findings, findings...)
}

func (s *session) accepts(f finding.Finding) bool { return slices.Contains(s.Accept, f.ID) }

func (s *session) report() Report {
	facts := slices.SortedFunc(maps.Values(s.facts), func(a, b Facts) int { return cmp.Compare(a.Name, b.Name) })
	return Report{CRDs: facts, Findings: finding.Merge(s.findings)}
}
