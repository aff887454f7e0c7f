package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/tidwall/gjson"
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
	// RestoreUndecided takes the backup's value where the cluster does not show who changed it.
	RestoreUndecided bool
	// Target are the CRDs that the upgrade wrote. They show which values it pruned or defaulted.
	Target []*apiextensionsv1.CustomResourceDefinition
	// OperatorManagers are the operator's field managers, beyond those that wrote an object's status since the backup.
	OperatorManagers []string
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
	// live holds a fingerprint of each live object.
	live map[fingerprint]struct{}
}

type fingerprint [16]byte

func (k *savedKind) api(c *kube.Client, namespace string) kube.API[unstructured.Unstructured] {
	return kube.For[unstructured.Unstructured](c, k.resource, namespace)
}

func (r *restorer) run(ctx context.Context) error {
	err := read(ctx, r.store, r.receipt, func(s section, body json.RawMessage) error {
		if s != sectionCRD {
			return nil
		}
		d, err := define(body)
		r.kinds[d.groupKind()] = &savedKind{definition: d}
		return err
	})
	if err != nil {
		return err
	}
	group, groupCtx := limited(ctx, listConcurrency(r.options.Concurrency))
	r.allowForLag()
	for _, kind := range r.kinds {
		group.Go(func() error { return r.observe(groupCtx, kind) })
	}
	if err := group.Wait(); err != nil {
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

func (r *restorer) observe(ctx context.Context, kind *savedKind) error {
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
	if kind.absent || kind.resource.Version == "" {
		return nil
	}
	if crd.DeletionTimestamp != nil {
		return fmt.Errorf("the CRD %s is being deleted: roll back again once it is gone", kind.name)
	}
	kind.live = map[fingerprint]struct{}{}
	err = r.outlastLag(ctx, apierrors.IsNotFound, func() error {
		return kube.For[json.RawMessage](r.client, kind.resource, "").Each(ctx, kube.Selection{}, func(object *json.RawMessage) error {
			kind.live[fingerprintOf(*object)] = struct{}{}
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("listing %s in %s, the version of the backup: %w", kind.name, kind.resource.Version, err)
	}
	return nil
}

// fingerprintOf covers an object's identity and content, but not what a storage migration changes.
// The API server sorts keys, so equal content is equal text.
func fingerprintOf(object json.RawMessage) fingerprint {
	hash := sha256.New()
	gjson.ParseBytes(object).ForEach(func(key, field gjson.Result) bool {
		if key.Str != "metadata" {
			_, _ = io.WriteString(hash, key.Raw+field.Raw)
			return true
		}
		field.ForEach(func(key, field gjson.Result) bool {
			if key.Str != "resourceVersion" && key.Str != "managedFields" {
				_, _ = io.WriteString(hash, key.Raw+field.Raw)
			}
			return true
		})
		return true
	})
	return fingerprint(hash.Sum(nil))
}

// eachResource streams the backup's custom resources through concurrent calls of act.
func (r *restorer) eachResource(ctx context.Context, act func(context.Context, *savedKind, json.RawMessage) error) error {
	group, groupCtx := limited(ctx, r.options.Concurrency)
	readErr := read(ctx, r.store, r.receipt, func(s section, body json.RawMessage) error {
		if s == sectionResource {
			ref := refOf(body)
			kind := r.kinds[ref.GroupVersionKind().GroupKind()]
			if kind == nil {
				return fmt.Errorf("it lacks the CRD of %s", ref)
			}
			if !r.skip[ref.Identity()] {
				group.Go(func() error { return about(ref, act(groupCtx, kind, body)) })
			}
		}
		return groupCtx.Err()
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return readErr
}

func refOf(object json.RawMessage) kube.Ref {
	parts := gjson.GetManyBytes(object, "apiVersion", "kind", "metadata.namespace", "metadata.name")
	return kube.Ref{APIVersion: parts[0].Str, Kind: parts[1].Str, Namespace: parts[2].Str, Name: parts[3].Str}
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
