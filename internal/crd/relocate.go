package crd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
)

const (
	// attempts bounds how often a walk over a CRD's objects starts over, because the CRD changed or its watch broke.
	attempts = 3
	// watchPatience lets the API server fill its cache, before which it refuses a watch.
	watchPatience = 3 * time.Second
)

var errSpecChanged = errors.New("its spec changed while its objects were rewritten")

// move is the work on one CRD's stored objects.
type move struct {
	goal *CRD
	// stage sets the storage version. Without one, the CRD's spec is left alone.
	stage stage
	// fallback is the storage version to return to if objects cannot be shown to survive the new one.
	fallback string
	// everything is false if only managedFields need repair.
	everything bool
	// stale tells the versions that managedFields should no longer name.
	stale func(version string) bool
}

func (m move) name() string { return m.goal.Name }

// relocate sets storage versions, proves that objects survive them, rewrites the objects and trims storedVersions.
// Each part is done for all CRDs before the next begins.
func (s *session) relocate(ctx context.Context, moves []move) error {
	if err := s.prepare(ctx, moves); err != nil {
		return err
	}
	return each(moves, func(m move) error {
		err := errSpecChanged
		for attempt := 0; attempt < attempts && errors.Is(err, errSpecChanged); attempt++ {
			err = s.rewriteAndTrim(ctx, m, attempt > 0)
		}
		return err
	})
}

// prepare returns once nothing stores objects in the old versions any more, and the new ones are proven.
func (s *session) prepare(ctx context.Context, moves []move) error {
	moves = slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return !m.everything })
	if len(moves) == 0 {
		return nil
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var draining sync.WaitGroup
	if err := each(moves, func(m move) error { return s.switchStorage(watching, m, &draining) }); err != nil {
		return err
	}
	if err := s.awaitPeers(ctx); err != nil {
		return err
	}
	draining.Wait()
	return each(moves, func(m move) error { return s.proveOrFallBack(ctx, m) })
}

// switchStorage adds to draining a wait for the old storage to close. Discovery can show the new version before requests
// use it, but a watch from before the change ends only once the last request under the old one has.
func (s *session) switchStorage(ctx context.Context, m move, draining *sync.WaitGroup) error {
	live, err := s.observe(ctx, m.name())
	if err != nil {
		return err
	}
	if m.stage != nil {
		var closed <-chan struct{}
		if Storage(m.stage(live, goalRules)) != Storage(live) {
			closed, err = follow(ctx, s.client.WithPatience(watchPatience), live, Readable(live), func(*unstructured.Unstructured) bool { return false })
			// No watch opens while the conversion webhook is down, which the proof goes on to report.
			// Otherwise, with no watch to go by, wait as long as any request can last.
			if apierrors.IsTooManyRequests(err) && !kube.WebhookDown(err) {
				closed = make(chan struct{})
			}
		}
		if live, err = s.advance(ctx, m.goal, leaveMarks, m.stage); err != nil {
			return err
		}
		if closed != nil {
			draining.Go(func() { awaitClosed(ctx, closed, longestRequest) })
		}
	}
	return s.awaitServed(ctx, live)
}

func (s *session) proveOrFallBack(ctx context.Context, m move) error {
	err := s.prove(ctx, m.name())
	if m.stage == nil || !errors.Is(err, errLossy) {
		return err
	}
	// Left as it is, the storage version would take the values at each object's next write.
	_, undoErr := s.put(ctx, update{goal: m.goal, marks: leaveMarks, urgent: true, next: func(live *CRD, _ rules) *CRD {
		next := live.DeepCopy()
		if Version(next, m.fallback) != nil {
			setStorage(next, m.fallback)
		}
		return next
	}})
	return errors.Join(err, undoErr)
}

func (s *session) rewriteAndTrim(ctx context.Context, m move, again bool) error {
	if again {
		if err := s.prepare(ctx, []move{m}); err != nil {
			return err
		}
	}
	return s.turns.do(ctx, func() error {
		live, err := s.observe(ctx, m.name())
		if err != nil {
			return err
		}
		if err := s.rewrite(ctx, live, m); err != nil || !m.everything {
			return err
		}
		return s.trim(ctx, live)
	})
}

// trim shortens storedVersions, provided that the CRD's spec is still the one under which its objects were rewritten.
func (s *session) trim(ctx context.Context, rewritten *CRD) error {
	return s.client.Settle(ctx, func(ctx context.Context) error {
		live, err := s.observe(ctx, rewritten.Name)
		switch {
		case err != nil:
			return err
		case live.UID != rewritten.UID || live.Generation != rewritten.Generation:
			return errSpecChanged
		case storedOnlyIn(live, Storage(live)):
			return nil
		}
		live.Status.StoredVersions = []string{Storage(live)}
		if live, err = s.crds.Update(ctx, live.Name, live, kube.Write{Subresource: "status"}); err != nil {
			return err
		}
		s.saw(live)
		slog.Info(fmt.Sprintf("All objects of CRD %s are stored as %s", live.Name, Storage(live)))
		return nil
	})
}
