package crd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
)

var errTerminating = errors.New("it is being deleted")

// stage computes the next state of a CRD from the live one, which it leaves as it is.
type stage func(live *CRD, accept rules) *CRD

// observe reads a CRD that must exist.
func (s *session) observe(ctx context.Context, name string) (*CRD, error) {
	live, err := s.crds.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	s.saw(live)
	if live.DeletionTimestamp != nil {
		return nil, errTerminating
	}
	return live, nil
}

// update is a write that brings a CRD to a stage on the way to the goal.
type update struct {
	goal  *CRD
	marks marking
	next  stage
	// urgent skips the queue, for a write until which values are being lost.
	urgent bool
	// veto, if set, sees the live CRD just before each attempt.
	veto func(live *CRD) error
}

func (s *session) advance(ctx context.Context, goal *CRD, marks marking, next stage) (*CRD, error) {
	return s.put(ctx, update{goal: goal, marks: marks, next: next})
}

// put makes the update, and waits until it is served. A CRD that is there already gets no write.
// It replaces the whole spec, since a patch or an apply would leave behind fields that other managers own.
func (s *session) put(ctx context.Context, u update) (live *CRD, err error) {
	sent, settle := false, s.settleInTurn
	if u.urgent {
		settle = s.client.Settle
	}
	err = settle(ctx, func(ctx context.Context) error {
		if live, err = s.observe(ctx, u.goal.Name); err != nil {
			return err
		}
		if u.veto != nil {
			if err := u.veto(live); err != nil {
				return err
			}
		}
		written, err := s.replace(ctx, live, u.goal, u.marks, u.next, false)
		sent = sent || written != live
		if err != nil {
			return err
		}
		live, err = s.cede(ctx, written, u.goal)
		return err
	})
	if err != nil || !sent {
		return live, err
	}
	s.saw(live)
	s.note(live.Name, func(f *Facts) { f.Changed = true })
	slog.Info(fmt.Sprintf("Updated CRD %s: it serves %s and stores %s", live.Name, strings.Join(Served(live), ", "), Storage(live)))
	return live, s.awaitServed(ctx, live)
}

// replace sends one update, or returns live itself if that would change nothing.
func (s *session) replace(ctx context.Context, live, goal *CRD, marks marking, next stage, dryRun bool) (written *CRD, err error) {
	for _, accept := range []rules{eitherRules, goalRules} {
		wanted := next(live, accept)
		marks.apply(wanted, goal, s.FieldManager)
		if alike(wanted, live) {
			return live, nil
		}
		s.stamp(wanted, live)
		if written, err = s.crds.Update(ctx, live.Name, wanted, s.write(dryRun)); !apierrors.IsInvalid(err) {
			break
		}
	}
	return written, err
}

// ensure creates the CRD if it does not exist, and waits until it is established.
func (s *session) ensure(ctx context.Context, goal *CRD) error {
	err := s.settleInTurn(ctx, func(ctx context.Context) error {
		live, err := s.crds.Find(ctx, goal.Name)
		if live != nil || err != nil {
			return err
		}
		slog.Info("Creating CRD " + goal.Name)
		s.note(goal.Name, func(f *Facts) { f.Created = true })
		return s.create(ctx, goal, false)
	})
	if err != nil {
		return err
	}
	return s.awaitEstablished(ctx, goal.Name)
}

func (s *session) create(ctx context.Context, goal *CRD, dryRun bool) error {
	wanted := final(&CRD{ObjectMeta: metav1.ObjectMeta{Name: goal.Name}}, goal)
	addMarks.apply(wanted, goal, s.FieldManager)
	s.stamp(wanted, goal)
	_, err := s.crds.Create(ctx, wanted, s.write(dryRun))
	return err
}

// stamp marks a write with its run, and keeps Helm from ever deleting the CRD.
func (s *session) stamp(wanted, live *CRD) {
	delete(wanted.Annotations, bookmarkAnnotation)
	if s.Run != "" {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, kube.RunAnnotation, s.Run)
	}
	if wanted.Labels[managedByLabel] == "Helm" || live.Labels[managedByLabel] == "Helm" {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, policyAnnotation, "keep")
	}
}

// write uses the release's manager for a client-side release. Under server-side apply that manager's updates
// would conflict with its own applies, so Belay writes as itself and then cedes the fields.
func (s *session) write(dryRun bool) kube.Write {
	if s.ServerSide {
		return kube.Write{DryRun: dryRun}
	}
	return kube.Write{DryRun: dryRun, FieldManager: s.FieldManager}
}

func (s *session) cede(ctx context.Context, live, goal *CRD) (*CRD, error) {
	if !s.ServerSide {
		return live, nil
	}
	entries := cededTo(cmp.Or(s.FieldManager, helmManager), live, goal)
	if entries == nil {
		return live, nil
	}
	return s.crds.Patch(ctx, live.Name, types.MergePatchType, metadataPatch(live.ResourceVersion, entries), kube.Write{})
}

// metadataPatch holds only while the object has the resourceVersion, if one is given, and replaces managedFields, if any are.
func metadataPatch(resourceVersion string, entries []metav1.ManagedFieldsEntry) []byte {
	type metadata struct {
		ResourceVersion string                      `json:"resourceVersion,omitempty"`
		ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
	}
	return mustJSON(map[string]metadata{"metadata": {resourceVersion, entries}})
}

func alike(a, b *CRD) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && bytes.Equal(mustJSON(a.Spec), mustJSON(b.Spec))
}

// mustJSON is for values that were decoded from JSON, or are plain structs, and so always encode.
func mustJSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
