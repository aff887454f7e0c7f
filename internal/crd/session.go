package crd

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"belay/internal/finding"
	"belay/internal/kube"
)

// session is one call's access to the cluster, and what it has seen so far.
type session struct {
	Transition
	client *kube.Client
	crds   kube.API[CRD]
	limits
	// discovery gives the CRDs of one group, which wait side by side, the same answer.
	discovery singleflight.Group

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
	return &session{Transition: t, client: c, crds: kube.For[CRD](c, kube.CRDs, ""), limits: newLimits(t.Concurrency), facts: map[string]Facts{}}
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

func (r Route) name() string { return r.To.Name }

// settleInTurn is Settle for a write to a CRD. The wait for a turn uses up none of its patience.
func (s *session) settleInTurn(ctx context.Context, attempt func(context.Context) error) error {
	return s.turns.do(ctx, func() error { return s.client.Settle(ctx, attempt) })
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
