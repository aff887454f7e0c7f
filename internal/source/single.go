package source

import (
	"context"
	"sync"
)

// single is a source with one version. It is read once, so the version that is listed is the one that is fetched.
type single struct {
	load   func(context.Context) (Artifact, error)
	loaded once[Artifact]
}

func (s *single) versions(ctx context.Context) ([]Version, error) {
	artifact, err := s.fetch(ctx, Version{})
	if err != nil {
		return nil, err
	}
	return []Version{artifact.Version}, nil
}

func (s *single) fetch(ctx context.Context, _ Version) (Artifact, error) {
	artifact, err := s.loaded.get(func() (Artifact, error) { return s.load(ctx) })
	artifact.Version.Only = true
	return artifact, err
}

func (s *single) changes(ctx context.Context, _ Version) (string, error) {
	artifact, err := s.fetch(ctx, Version{})
	if err != nil || artifact.Kind != Chart {
		return "", err
	}
	chart, err := peek(artifact.Bytes)
	return chart.Annotations.Changes, err
}

// once keeps the first result that is not an error.
type once[T any] struct {
	mutex sync.Mutex
	value T
	done  bool
}

func (o *once[T]) get(load func() (T, error)) (T, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.done {
		return o.value, nil
	}
	value, err := load()
	o.value, o.done = value, err == nil
	return value, err
}
