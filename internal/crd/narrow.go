package crd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd/shape"
	"belay/internal/finding"
)

// lateWrites bounds the wait for a watch to end. The API server ends it a second after it stops using the wider schema.
const lateWrites = 10 * time.Second

var errWatchBroke = errors.New("the watch on its objects keeps breaking")

// direction says whether a CRD gets the new release's spec or the old one's.
type direction bool

const (
	forward  direction = true
	backward direction = false
)

// narrow gives a CRD the goal's own spec. If that would drop a value, the CRD keeps the fields that it has now.
func (s *session) narrow(ctx context.Context, goal *CRD, way direction) error {
	wide, err := s.observe(ctx, goal.Name)
	if err != nil {
		return err
	}
	if strandsStored(wide, goal) {
		return errors.New("its objects are not all stored as " + Storage(goal))
	}
	marks, version := replaceMarks, Readable(wide)
	if way == backward {
		marks = restoreMarks
	}
	var held, dropped Tally
	finish := update{goal: goal, marks: marks, next: func(live *CRD, _ rules) *CRD {
		next := final(live, goal)
		if len(held.Findings()) > 0 {
			for _, v := range next.Spec.Versions {
				if Version(wide, v.Name) != nil {
					shape.Graft(SchemaOf(next, v.Name), SchemaOf(wide, v.Name))
				}
			}
		}
		return next
	}}

	pruned, err := pruningBetween(SchemaOf(wide, version), SchemaOf(goal, version))
	if err != nil {
		return err
	}
	if pruned == nil || version == "" {
		_, err := s.put(ctx, finish)
		return err
	}
	err = s.guarded(ctx, wide, version, finish, func(object *unstructured.Unstructured) bool {
		var keep, drop []finding.Finding
		for _, loss := range pruned(object) {
			switch {
			case (way == backward || s.Returning) && loss.InStatus():
				drop = append(drop, StatusDropped(goal, loss.Path))
			case way == backward || !s.accepts(Lost(goal, version, loss.Path)):
				keep = append(keep, keptWide(goal, loss.Path))
			}
		}
		held.Add(ObjectRef(wide, object), keep...)
		dropped.Add(ObjectRef(wide, object), drop...)
		return len(keep) > 0
	})
	if kept := held.Findings(); len(kept) > 0 {
		s.find(kept...)
	} else {
		s.find(dropped.Findings()...)
	}
	return err
}

// guarded shows inspect every object, then makes the update. It makes it again if inspect objects to something that was
// written in between: such a value is hidden by then, but stays stored until the object's next write.
func (s *session) guarded(ctx context.Context, def *CRD, version string, u update, inspect func(*unstructured.Unstructured) (objects bool)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var objected atomic.Bool
	look := func(object *unstructured.Unstructured) bool {
		if inspect(object) {
			objected.Store(true)
		}
		return objected.Load()
	}
	for range attempts {
		var late <-chan struct{}
		err := s.client.Settle(ctx, func(ctx context.Context) (err error) {
			late, err = s.scanAndFollow(ctx, def, version, look)
			return err
		})
		keepsAll := objected.Load()
		if errors.Is(err, errWatchBroke) && !keepsAll {
			continue
		}
		if err != nil && !errors.Is(err, errWatchBroke) {
			return fmt.Errorf("looking for values that its final schema would drop: %w", err)
		}
		// The update itself ends the watch, so only a CRD that is still wide shows that it broke.
		u.veto = func(live *CRD) error {
			if hasEnded(late) && !objected.Load() && bytes.Equal(mustJSON(SchemaOf(live, version)), mustJSON(SchemaOf(def, version))) {
				return errWatchBroke
			}
			return nil
		}
		if _, err = s.put(ctx, u); errors.Is(err, errWatchBroke) {
			continue
		} else if err != nil || keepsAll {
			return err
		}
		if awaitClosed(ctx, late, lateWrites); objected.Load() {
			u.urgent = true
			_, err = s.put(ctx, u)
		}
		return cmp.Or(err, context.Cause(ctx))
	}
	return fmt.Errorf("looking for values that its final schema would drop: %w", errWatchBroke)
}

func hasEnded(watch <-chan struct{}) bool {
	select {
	case <-watch:
		return true
	default:
		return false
	}
}

// scanAndFollow fails if the watch ends before the scan does, since a write behind the scan would go unseen.
func (s *session) scanAndFollow(ctx context.Context, def *CRD, version string, look func(*unstructured.Unstructured) bool) (<-chan struct{}, error) {
	ended, err := follow(ctx, s.client, def, version, look)
	if err != nil {
		return nil, err
	}
	err = s.scan(ctx, def, version, func(object *unstructured.Unstructured) error {
		look(object)
		return nil
	})
	if hasEnded(ended) {
		return nil, cmp.Or(err, errWatchBroke)
	}
	return ended, err
}

func keptWide(def *CRD, path string) finding.Finding {
	return finding.Warn(finding.SchemaKeptWide, def.Name+":"+path, Ref(def),
		fmt.Sprintf("These objects hold values in %s, which the installed release does not know. The CRD keeps the fields of both releases, so that they are not lost.", path),
		"Remove the values if they are not wanted. The next upgrade narrows the CRD once no object holds one.")
}
