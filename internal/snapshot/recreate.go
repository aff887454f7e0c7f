package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/progress"
)

// restoredFromAnnotation holds the former UID of a re-created object until its dependants point to it, so that a killed run can go on.
const restoredFromAnnotation = "belay/restored-from"

// recreation brings deleted objects back.
type recreation struct {
	*restorer

	newUIDsMu sync.Mutex
	// newUIDs maps the former UID of an object that is back to its present one.
	newUIDs map[types.UID]types.UID
}

func (r *restorer) bringBack(object *unstructured.Unstructured) {
	var owners []types.UID
	for _, owner := range object.GetOwnerReferences() {
		owners = append(owners, owner.UID)
	}
	r.returningMu.Lock()
	defer r.returningMu.Unlock()
	r.returning[object.GetUID()] = owners
}

// recreate detaches surviving dependants first: once a kind is served again, the garbage collector takes whatever names a former UID.
func (r *restorer) recreate(ctx context.Context) error {
	c := &recreation{restorer: r, newUIDs: map[types.UID]types.UID{}}
	if len(r.returning) == 0 {
		return c.createCRDs(ctx)
	}
	survivors, err := c.detachSurvivors(ctx)
	if err != nil {
		return err
	}
	if err := c.createCRDs(ctx); err != nil {
		return err
	}
	r.allowForLag()
	meter := progress.Start("Re-creating custom resources", int64(len(r.returning)))
	for _, generation := range ownersFirst(r.returning) {
		if err := c.each(ctx, meter, func(uid types.UID) bool { return generation[uid] }, c.create); err != nil {
			return err
		}
	}
	if err := c.attach(ctx, survivors); err != nil {
		return err
	}
	meter = progress.Start("Completing re-created custom resources", int64(len(c.newUIDs)))
	return c.each(ctx, meter, func(uid types.UID) bool { return c.newUID(uid) != "" }, c.complete)
}

// ownersFirst sorts objects into generations, each owned only by earlier ones. Objects that own each other share the last.
func ownersFirst(owners map[types.UID][]types.UID) []map[types.UID]bool {
	var generations []map[types.UID]bool
	for waiting := maps.Clone(owners); len(waiting) > 0; {
		ready := map[types.UID]bool{}
		for uid, own := range waiting {
			if !slices.ContainsFunc(own, func(owner types.UID) bool { _, waits := waiting[owner]; return waits }) {
				ready[uid] = true
			}
		}
		if len(ready) == 0 {
			for uid := range waiting {
				ready[uid] = true
			}
		}
		maps.DeleteFunc(waiting, func(uid types.UID, _ []types.UID) bool { return ready[uid] })
		generations = append(generations, ready)
	}
	return generations
}

func (c *recreation) each(ctx context.Context, meter *progress.Meter, wanted func(types.UID) bool,
	act func(context.Context, *savedKind, *unstructured.Unstructured) error,
) error {
	return c.eachResource(ctx, func(ctx context.Context, kind *savedKind, body json.RawMessage) error {
		if !wanted(types.UID(gjson.GetBytes(body, "metadata.uid").Str)) {
			return nil
		}
		defer meter.Add(1)
		before, err := decodeObject(body)
		if err != nil {
			return err
		}
		return act(ctx, kind, before)
	})
}

func (c *recreation) createCRDs(ctx context.Context) error {
	absent := map[string]bool{}
	for _, kind := range c.kinds {
		if kind.absent {
			absent[kind.name] = true
		}
	}
	if len(absent) == 0 {
		return nil
	}
	crds := kube.For[unstructured.Unstructured](c.client, kube.CRDs, "")
	return eachEntry(ctx, c.store, c.receipt, sectionCRD, c.options.Concurrency, func(ctx context.Context, body json.RawMessage) error {
		if !absent[refOf(body).Name] {
			return nil
		}
		before, err := decodeObject(body)
		if err != nil {
			return err
		}
		crd, err := c.fresh(ctx, before)
		if err == nil {
			_, err = c.createOnce(ctx, crds, crd)
		}
		if err == nil {
			c.note(finding.ObjectsRecreated, crd.GetName(), kube.RefOf(crd).String())
		}
		return about(kube.RefOf(before), err)
	})
}

func (c *recreation) create(ctx context.Context, kind *savedKind, before *unstructured.Unstructured) error {
	object, err := c.fresh(ctx, before)
	if err != nil {
		return err
	}
	if err := unstructured.SetNestedField(object.Object, string(before.GetUID()), "metadata", "annotations", restoredFromAnnotation); err != nil {
		return err
	}
	api, ref := kind.api(c.client, before.GetNamespace()), kube.RefOf(before)
	var live *unstructured.Unstructured
	err = c.outlastLag(ctx, notServedYet, func() (err error) {
		live, err = c.createOnce(ctx, api, object)
		return err
	})
	switch {
	case namespaceGone(err):
		c.staysDeleted(kind, ref.String()+" (its namespace is gone)")
		return nil
	case err != nil:
		return c.refused(kind, ref, err)
	case live.GetAnnotations()[restoredFromAnnotation] != string(before.GetUID()):
		c.count(&c.report.Deleted)
		c.note(finding.ObjectsReplaced, kind.name, ref.String())
		return nil
	}
	if err := c.restoreStatus(ctx, kind, before); err != nil {
		return c.refused(kind, ref, err)
	}
	c.newUIDsMu.Lock()
	defer c.newUIDsMu.Unlock()
	c.newUIDs[before.GetUID()] = live.GetUID()
	return nil
}

func (c *recreation) createOnce(ctx context.Context, api kube.API[unstructured.Unstructured], object *unstructured.Unstructured) (live *unstructured.Unstructured, err error) {
	err = c.client.Settle(ctx, func(ctx context.Context) (err error) {
		if live, err = api.Find(ctx, object.GetName()); live == nil && err == nil {
			live, err = api.Create(ctx, object, kube.Write{})
		}
		return err
	})
	return live, err
}

// restoreStatus overrules a running operator, which may have taken the object for a new one in the meantime.
func (c *recreation) restoreStatus(ctx context.Context, kind *savedKind, before *unstructured.Unstructured) error {
	status := before.Object["status"]
	if !kind.statusSubresource || status == nil {
		return nil
	}
	api := kind.api(c.client, before.GetNamespace())
	return c.client.Settle(ctx, func(ctx context.Context) error {
		live, err := api.Get(ctx, before.GetName())
		if err != nil || reflect.DeepEqual(live.Object["status"], status) {
			return err
		}
		live.Object["status"] = status
		if live, err = api.Update(ctx, live.GetName(), live, kube.Write{Subresource: "status"}); err == nil && !reflect.DeepEqual(live.Object["status"], status) {
			return fmt.Errorf("%w at status", errNotKept)
		}
		return err
	})
}

// complete adds the owners that were not back yet when the object was made, and takes Belay's marks off it.
func (c *recreation) complete(ctx context.Context, kind *savedKind, before *unstructured.Unstructured) error {
	owners, err := c.presentOwners(ctx, before)
	if err != nil {
		return err
	}
	api, ref := kind.api(c.client, before.GetNamespace()), kube.RefOf(before)
	err = c.client.Settle(ctx, func(ctx context.Context) error {
		live, err := api.Get(ctx, before.GetName())
		if err != nil || live.GetAnnotations()[restoredFromAnnotation] == "" {
			return err
		}
		unstructured.RemoveNestedField(live.Object, "metadata", "annotations", restoredFromAnnotation)
		live.SetOwnerReferences(withOwners(live.GetOwnerReferences(), owners))
		if _, err := handBack(before, live, mending{}); err != nil {
			return err
		}
		_, err = api.Update(ctx, live.GetName(), live, kube.Write{})
		return err
	})
	if err != nil {
		return c.refused(kind, ref, err)
	}
	c.count(&c.report.Recreated)
	c.note(finding.ObjectsRecreated, kind.name, ref.String())
	if len(owners) < len(before.GetOwnerReferences()) {
		c.note(finding.OwnerGone, kind.name, ref.String())
	}
	return nil
}

// fresh returns a copy that can be created, which names only owners that exist.
func (c *recreation) fresh(ctx context.Context, before *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object := before.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	owners, err := c.presentOwners(ctx, before)
	object.SetOwnerReferences(owners)
	return object, err
}

// presentOwners returns the object's former owners that exist now, with the UIDs that they have now.
func (c *recreation) presentOwners(ctx context.Context, before *unstructured.Unstructured) ([]metav1.OwnerReference, error) {
	var present []metav1.OwnerReference
	for _, owner := range before.GetOwnerReferences() {
		if owner.UID = c.newUID(owner.UID); owner.UID == "" {
			live, err := c.client.Find(ctx, kube.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: before.GetNamespace(), Name: owner.Name})
			if err != nil {
				return nil, fmt.Errorf("reading its owner %s/%s: %w", owner.Kind, owner.Name, err)
			}
			if live == nil || live.GetDeletionTimestamp() != nil {
				continue
			}
			owner.UID = live.GetUID()
		}
		present = append(present, owner)
	}
	return present, nil
}

func (c *recreation) newUID(former types.UID) types.UID {
	c.newUIDsMu.Lock()
	defer c.newUIDsMu.Unlock()
	return c.newUIDs[former]
}

// notServedYet also covers an API server that still takes the CRD for the one that was being deleted.
func notServedYet(err error) bool {
	return apierrors.IsNotFound(err) && !namespaceGone(err) || strings.Contains(err.Error(), "custom resource definition is terminating")
}

func namespaceGone(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		isStatus && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == kube.Namespaces.Resource
}
