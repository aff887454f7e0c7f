package crd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/crd/shape"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/progress"
)

// header is an object's metadata, which is all that a rewrite needs to read.
type header = metav1.PartialObjectMetadata

// rewriter stores the objects of one CRD again.
type rewriter struct {
	*session
	move
	def      *CRD
	version  string
	detours  func() []string
	meter    *progress.Meter
	bookmark bookmark

	failed, unrepaired Tally
	// incomplete keeps the bookmark from passing an object that failed.
	incomplete atomic.Bool
	earliest   atomic.Pointer[header]

	settledMu sync.Mutex
	// settled holds the resourceVersions, each of which names one state of one object, that need no more work.
	settled map[string]struct{}
}

// rewrite makes two passes. The second catches objects written meanwhile, perhaps by a request that began under the old storage version.
func (s *session) rewrite(ctx context.Context, live *CRD, m move) error {
	w := &rewriter{session: s, move: m, def: live, version: Readable(live), bookmark: bookmarkOf(live), settled: map[string]struct{}{}}
	w.detours = sync.OnceValue(func() []string { return detoursOf(live) })
	if w.version == "" {
		return errors.New("it serves no version through which its objects could be rewritten")
	}
	total, err := w.count(ctx)
	if err != nil {
		return err
	}
	if m.everything && total > 0 {
		slog.Info(fmt.Sprintf("Rewriting the objects of CRD %s as %s", live.Name, Storage(live)), "objects", total)
	}
	w.meter = progress.Start("Objects of "+live.Name, total)
	for _, first := range []bool{true, false} {
		if err := s.client.Settle(ctx, func(ctx context.Context) error { return w.pass(ctx, first) }); err != nil {
			return err
		}
		if first && m.everything && w.beganTooEarly(ctx) {
			slog.Info("Rewriting the objects of CRD " + live.Name + " again, since the API server learnt of its storage version late")
			clear(w.settled)
		}
	}
	s.find(w.unrepaired.Findings()...)
	if failures := w.failed.Findings(); len(failures) > 0 {
		s.find(failures...)
		return errors.New(summary(failures))
	}
	return w.bookmark.clear(ctx, s)
}

// beganTooEarly patches the object that was rewritten first once more. That changes it only if it was still stored in the old version.
func (w *rewriter) beganTooEarly(ctx context.Context) bool {
	earliest := w.earliest.Load()
	if earliest == nil {
		return false
	}
	again, err := w.send(ctx, earliest, metadataPatch(earliest.ResourceVersion, nil), true)
	return err == nil && again.ResourceVersion != earliest.ResourceVersion
}

func (w *rewriter) objects(namespace string) kube.API[header] {
	return kube.For[header](w.client, ResourceOf(w.def, w.version), namespace)
}

func (w *rewriter) count(ctx context.Context) (total int64, err error) {
	err = w.client.Settle(ctx, func(ctx context.Context) error {
		page, err := firstPage(ctx, w.client, w.def, w.version)
		total = int64(len(page.Items)) + *cmp.Or(page.RemainingItemCount, new(int64))
		return err
	})
	return total, err
}

func (w *rewriter) pass(ctx context.Context, first bool) error {
	group, ctx := errgroup.WithContext(ctx)
	var inFlight sync.WaitGroup
	listErr := w.objects("").Each(ctx, kube.Selection{}, func(object *header) error {
		if first && w.bookmark.covers(object) && w.repaired(object) == nil {
			w.settle(object)
		}
		if w.isSettled(object) || !w.everything && w.repaired(object) == nil {
			if first {
				w.meter.Add(1)
			}
			return nil
		}
		if err := w.requests.enter(ctx); err != nil {
			return err
		}
		inFlight.Add(1)
		group.Go(func() error {
			defer inFlight.Done()
			defer w.requests.leave()
			return w.store(ctx, object, first)
		})
		if !first || !w.everything || w.incomplete.Load() || !w.bookmark.due() {
			return nil
		}
		inFlight.Wait()
		if w.incomplete.Load() {
			return nil
		}
		return w.bookmark.save(ctx, w.session, object)
	})
	return cmp.Or(group.Wait(), listErr)
}

// store sends a patch that changes no value, which makes the API server encode the object afresh.
func (w *rewriter) store(ctx context.Context, object *header, first bool) error {
	api, listed, stale := w.objects(object.Namespace), object, false
	err := w.client.Settle(ctx, func(ctx context.Context) (err error) {
		if stale {
			if object, err = api.Get(ctx, listed.Name); err != nil {
				return err
			}
		}
		stale = true
		stored, err := w.patch(ctx, object)
		if apierrors.IsNotFound(err) {
			// A missing subresource answers the same, so only a read tells that the object is gone.
			_, readErr := api.Get(ctx, listed.Name)
			return cmp.Or(readErr, fmt.Errorf("%s exists but cannot be patched: %s", ObjectRef(w.def, listed), err))
		}
		if err == nil {
			w.settle(stored)
			w.earliest.CompareAndSwap(nil, stored)
		}
		return err
	})
	if first {
		w.meter.Add(1)
	}
	switch {
	case gone(err, listed.Name):
		return nil
	case err == nil:
		if first {
			w.note(w.def.Name, func(f *Facts) { f.Rewritten++ })
		}
		return nil
	}
	w.incomplete.Store(true)
	if !refused(err) {
		return err
	}
	w.settle(listed)
	w.failed.Add(ObjectRef(w.def, listed), refusedRewrite(w.def, err))
	return nil
}

// patch repairs managedFields in the same write where it can. They can only be set on the object itself, not through /status.
func (w *rewriter) patch(ctx context.Context, object *header) (*header, error) {
	if entries := w.repaired(object); entries != nil {
		stored, err := w.send(ctx, object, metadataPatch(object.ResourceVersion, entries), false)
		if !refused(err) {
			return stored, err
		}
		w.unrepaired.Add(ObjectRef(w.def, object), finding.Warn(finding.ManagersStale, w.def.Name, Ref(w.def),
			"The managedFields of these objects name a version that is going away, so server-side apply will fail on them. The repair was refused: "+refusal(err)+".",
			"Correct the objects, then run crd-migrate with BELAY_CRDS="+w.def.Name+"."))
		if !w.everything {
			return object, nil
		}
	}
	return w.send(ctx, object, []byte("{}"), true)
}

// send turns to other versions for an object that is invalid in the storage version, where it is stored all the same.
func (w *rewriter) send(ctx context.Context, object *header, patch []byte, preferStatus bool) (*header, error) {
	through := func(version string) (*header, error) {
		var write kube.Write
		if preferStatus {
			write.Subresource = rewriteSubresource(w.def, version)
		}
		return kube.For[header](w.client, ResourceOf(w.def, version), object.Namespace).Patch(ctx, object.Name, types.MergePatchType, patch, write)
	}
	stored, err := through(w.version)
	if apierrors.IsInvalid(err) {
		for _, version := range w.detours() {
			if stored, detourErr := through(version); !refused(detourErr) {
				return stored, detourErr
			}
		}
	}
	return stored, err
}

// detoursOf returns the other served versions that are known to show every stored value.
func detoursOf(def *CRD) []string {
	return slices.DeleteFunc(Served(def), func(version string) bool {
		return Webhook(def) != nil || version == Storage(def) || !shape.Covers(SchemaOf(def, version), SchemaOf(def, Storage(def)))
	})
}

func (w *rewriter) repaired(object *header) []metav1.ManagedFieldsEntry {
	return relabelled(object.ManagedFields, w.def.Spec.Group+"/"+Storage(w.def), w.stale)
}

func (w *rewriter) settle(object *header) {
	w.settledMu.Lock()
	defer w.settledMu.Unlock()
	w.settled[object.ResourceVersion] = struct{}{}
}

func (w *rewriter) isSettled(object *header) bool {
	w.settledMu.Lock()
	defer w.settledMu.Unlock()
	_, settled := w.settled[object.ResourceVersion]
	return settled
}
