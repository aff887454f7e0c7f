package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/progress"
)

// schemaLag is how long API servers get to start serving a CRD that has just been written.
const schemaLag = 30 * time.Second

// Scope is the part of its work that Restore does.
type Scope int

const (
	// Everything is the default.
	Everything Scope = iota
	// DeletedOnly writes no value to an object that has survived.
	DeletedOnly
	// ValuesOnly suits CRDs that still have the fields of both releases. It removes no defaults and re-creates nothing.
	ValuesOnly
)

// Options steer Restore.
type Options struct {
	Scope Scope
	// Ended is when the upgrade was promoted, if it was. What the operator wrote later is its ordinary work, and stays.
	Ended time.Time
	// Recreate makes deleted objects again. Those whose CRD was deleted are made again in any case.
	Recreate bool
	// Target are the CRDs that the upgrade wrote. They show which values it pruned or defaulted.
	Target []*apiextensionsv1.CustomResourceDefinition
	// Skip are custom resources that the caller restores itself.
	Skip        []kube.Ref
	Concurrency int
}

// Restore puts back, in place, the values of custom resources that the upgrade destroyed, and keeps what users changed.
// CRDs that still exist must have their old schemas again, and their webhooks must answer. A deleted CRD must be left to Restore.
// Nothing is written unless the whole backup verifies. It is safe to kill and call again. The report is valid with an error too.
func Restore(ctx context.Context, c *kube.Client, store Store, receipt Receipt, options Options) (Report, error) {
	r := &restorer{
		client: c, store: store, receipt: receipt, options: options,
		reporter:  reporter{findings: map[string]*finding.Finding{}},
		kinds:     map[schema.GroupKind]*savedKind{},
		live:      map[fingerprint]struct{}{},
		skip:      map[string]bool{},
		returning: map[types.UID][]types.UID{},
	}
	for _, ref := range options.Skip {
		r.skip[ref.Identity()] = true
	}
	err := r.run(ctx)
	report := r.finish()
	if err == nil && report.Refused > 0 {
		err = fmt.Errorf("the API server refused to restore %d custom resources", report.Refused)
	}
	return report, err
}

type restorer struct {
	reporter
	client  *kube.Client
	store   Store
	receipt Receipt
	options Options
	kinds   map[schema.GroupKind]*savedKind
	skip    map[string]bool
	// live holds a fingerprint of each live object.
	live map[fingerprint]struct{}
	// lagEnds is shared, so that a schema which never returns costs one wait and not one per object.
	lagEnds time.Time

	returningMu sync.Mutex
	// returning holds the UIDs of the objects to re-create, each with those of its owners.
	returning map[types.UID][]types.UID
}

// savedKind is a CRD of the backup, as Restore found it.
type savedKind struct {
	definition
	// absent means that the CRD is gone, and remade that it is gone or is not the one that was saved.
	absent, remade bool
	target         shape
}

func (k *savedKind) api(c *kube.Client, namespace string) kube.API[unstructured.Unstructured] {
	return kube.For[unstructured.Unstructured](c, k.resource, namespace)
}

func (r *restorer) run(ctx context.Context) error {
	definitions, err := readDefinitions(ctx, r.store, r.receipt)
	if err != nil {
		return err
	}
	if err := r.observe(ctx, definitions); err != nil {
		return err
	}
	r.allowForLag()
	meter := progress.Start("Restoring custom resources", int64(r.receipt.Counts.Resources))
	err = r.eachResource(ctx, func(ctx context.Context, kind *savedKind, body json.RawMessage) error {
		defer meter.Add(1)
		return r.restoreInPlace(ctx, kind, body)
	})
	if err != nil || r.options.Scope == ValuesOnly {
		return err
	}
	return r.recreate(ctx)
}

func (r *restorer) observe(ctx context.Context, definitions []definition) error {
	group, groupCtx := limited(ctx, r.options.Concurrency)
	for _, d := range definitions {
		kind := &savedKind{definition: d}
		r.kinds[d.groupKind()] = kind
		group.Go(func() error { return r.observeCRD(groupCtx, kind) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	present := filter(definitions, func(d definition) bool { return !r.kinds[d.groupKind()].absent })
	var mu sync.Mutex
	r.allowForLag()
	return r.outlastLag(ctx, apierrors.IsNotFound, func() error {
		return eachLive(ctx, r.client, r.options.Concurrency, "Reading custom resources", present, func(object json.RawMessage) error {
			found := fingerprintOf(object)
			mu.Lock()
			defer mu.Unlock()
			r.live[found] = struct{}{}
			return nil
		})
	})
}

func (r *restorer) observeCRD(ctx context.Context, kind *savedKind) error {
	for _, target := range r.options.Target {
		if target.Name == kind.name {
			kind.target = shapeOf(target, kind.resource.Version)
		}
	}
	crd, err := kube.For[metav1.PartialObjectMetadata](r.client, kube.CRDs, "").Find(ctx, kind.name)
	if err != nil {
		return fmt.Errorf("reading the CRD %s: %w", kind.name, err)
	}
	kind.absent = crd == nil
	kind.remade = kind.absent || crd.UID != kind.uid
	if !kind.absent && kind.resource.Version != "" && crd.DeletionTimestamp != nil {
		return fmt.Errorf("the CRD %s is being deleted: roll back again once it is gone", kind.name)
	}
	return nil
}

// eachResource streams the backup's custom resources through concurrent calls of act.
func (r *restorer) eachResource(ctx context.Context, act func(context.Context, *savedKind, json.RawMessage) error) error {
	return eachEntry(ctx, r.store, r.receipt, sectionResource, r.options.Concurrency, func(ctx context.Context, body json.RawMessage) error {
		ref := refOf(body)
		kind := r.kinds[ref.GroupVersionKind().GroupKind()]
		switch {
		case kind == nil:
			return fmt.Errorf("the backup lacks the CRD of %s", ref)
		case r.skip[ref.Identity()]:
			return nil
		}
		return about(ref, act(ctx, kind, body))
	})
}

func about(object kube.Ref, err error) error {
	if err != nil {
		return fmt.Errorf("restoring %s: %w", object, err)
	}
	return nil
}

func (r *restorer) allowForLag() { r.lagEnds = time.Now().Add(min(schemaLag, r.client.Patience)) }

// outlastLag repeats an attempt while its error could come from an API server that still serves the previous CRD.
func (r *restorer) outlastLag(ctx context.Context, lagging func(error) bool, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || !lagging(err) || time.Now().After(r.lagEnds) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// refused records an error that concerns this object alone, so that the others are still restored. It returns any other.
func (r *restorer) refused(kind *savedKind, object kube.Ref, err error) error {
	if !errors.Is(err, errNotKept) && !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) &&
		!apierrors.IsBadRequest(err) && !apierrors.IsRequestEntityTooLargeError(err) {
		return err
	}
	r.count(&r.report.Refused)
	if r.note(finding.RestoreRefused, kind.name, object.String()) <= finding.MaxExamples {
		slog.Error(fmt.Sprintf("Could not restore %s: %s", object, withoutValues(err)))
	}
	return nil
}

// withoutValues shortens a validation error, which quotes the values, to its paths and reasons.
func withoutValues(err error) string {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0 {
		return err.Error()
	}
	text := "it is invalid at"
	for _, cause := range status.ErrStatus.Details.Causes {
		text += fmt.Sprintf(" %s (%s)", cause.Field, cause.Type)
	}
	return text
}
