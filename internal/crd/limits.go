package crd

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

const (
	defaultConcurrency = 32
	// crdsAtOnce is low because each write to a CRD makes the API server compile its schemas.
	crdsAtOnce = 8
	// ScansAtOnce is low because each Scan holds two pages of several megabytes, and keeps every core busy.
	ScansAtOnce = 3
)

// limits bound the work of one call, over all CRDs. Waiting takes no place in any, so the waits of all CRDs overlap.
type limits struct{ turns, scans, requests limit }

func newLimits(concurrency int) limits {
	return limits{turns: make(limit, min(crdsAtOnce, concurrency)), scans: make(limit, min(ScansAtOnce, concurrency)), requests: make(limit, concurrency)}
}

// limit holds a token for each piece of work under way.
type limit chan struct{}

func (l limit) enter(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l limit) leave() { <-l }

func (l limit) do(ctx context.Context, work func() error) error {
	if err := l.enter(ctx); err != nil {
		return err
	}
	defer l.leave()
	return work()
}

// each works on all CRDs at once. One failure does not cut the others short, so none is left with a write in flight.
func each[T interface{ name() string }](items []T, work func(T) error) error {
	var working sync.WaitGroup
	failures := make([]error, len(items))
	for i, item := range items {
		working.Go(func() {
			if err := work(item); err != nil {
				failures[i] = fmt.Errorf("CRD %s: %w", item.name(), err)
			}
		})
	}
	working.Wait()
	return errors.Join(failures...)
}
