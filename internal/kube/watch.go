package kube

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Await calls done with all selected objects, at first and after each change, until it returns true or an error.
// A broken watch is opened again. When ctx ends, the error is the context's cause.
func (a API[T]) Await(ctx context.Context, s Selection, done func([]*T) (bool, error)) error {
	for {
		finished, err := a.follow(ctx, s, done)
		if finished || err != nil && ctx.Err() == nil {
			return err
		}
		if err := Pause(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

// follow returns false and no error when the watch broke.
func (a API[T]) follow(ctx context.Context, s Selection, done func([]*T) (bool, error)) (bool, error) {
	known := map[types.UID]*T{}
	note := func(item json.RawMessage, kind metav1.TypeMeta, gone bool) error {
		var identity metav1.PartialObjectMetadata
		err := json.Unmarshal(item, &identity)
		if gone || err != nil {
			delete(known, identity.UID)
			return err
		}
		known[identity.UID], err = decode[T](item, kind)
		return err
	}
	version, err := a.pages(ctx, s, func(item json.RawMessage, kind metav1.TypeMeta) error { return note(item, kind, false) })
	if err != nil {
		return false, err
	}
	if finished, err := done(slices.Collect(maps.Values(known))); finished || err != nil {
		return true, err
	}

	query := s.query()
	query.Set("watch", "true")
	query.Set("resourceVersion", version)
	query.Set("timeoutSeconds", "300")
	stream, err := a.client.Stream(ctx, Request{Path: a.Path(), Query: query, Accept: a.accept("PartialObjectMetadata")})
	if statusCode(err) == http.StatusGone {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = stream.Close() }()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if broken := events.Decode(&event) != nil; broken || event.Type == watch.Error {
			return false, nil
		}
		if err := note(event.Object, metav1.TypeMeta{}, event.Type == watch.Deleted); err != nil {
			return false, err
		}
		if finished, err := done(slices.Collect(maps.Values(known))); finished || err != nil {
			return true, err
		}
	}
}

// Pause waits between looks at what cannot be watched. When ctx ends, the error is the context's cause.
func Pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}
