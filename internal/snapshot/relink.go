package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/progress"
)

// detachedAnnotation keeps a dependant's references to deleted owners out of the garbage collector's sight until they are back.
const detachedAnnotation = "belay/detached-owners"

// detachSurvivors finds the live objects that belong, or at the backup belonged, to a returning owner.
func (c *recreation) detachSurvivors(ctx context.Context) ([]dependant, error) {
	recorded, err := c.recordedDependants(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var survivors []dependant
	unchecked, err := eachObject(ctx, c.client, c.options.Concurrency, nil, func(object dependant, annotations map[string]string) error {
		mu.Lock()
		defer mu.Unlock()
		former, wasDependant := recorded[object.UID]
		delete(recorded, object.UID)
		if wasDependant || annotations[detachedAnnotation] != "" || slices.ContainsFunc(object.Owners, c.returns) {
			object.Owners = former.Owners
			survivors = append(survivors, object)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, resource := range unchecked {
		c.note(finding.DependantsUnchecked, "", resource)
	}
	for _, lost := range recorded {
		if c.kinds[lost.GroupVersionKind().GroupKind()] == nil && !slices.Contains(unchecked, lost.resource().GroupResource().String()) {
			c.note(finding.DependantsGone, "", lost.String())
		}
	}
	return survivors, c.relink(ctx, survivors, func(_ dependant, l links) links {
		stale := filter(l.owners, c.returns)
		return links{owners: filter(l.owners, func(o metav1.OwnerReference) bool { return !c.returns(o) }), detached: withOwners(l.detached, stale)}
	})
}

// attach points the survivors to their owners' new UIDs. References to owners that could not be made stay detached.
func (c *recreation) attach(ctx context.Context, survivors []dependant) error {
	return c.relink(ctx, survivors, func(object dependant, l links) links {
		for _, owner := range slices.Concat(l.detached, object.Owners) {
			if owner.UID = c.newUID(owner.UID); owner.UID != "" {
				l.owners = withOwners(l.owners, []metav1.OwnerReference{owner})
			}
		}
		l.detached = filter(l.detached, func(o metav1.OwnerReference) bool { return c.newUID(o.UID) == "" })
		return l
	})
}

func (c *recreation) returns(owner metav1.OwnerReference) bool {
	_, returning := c.returning[owner.UID]
	return returning
}

// recordedDependants returns, by UID, the objects that returning owners had at the backup, except those that return themselves.
func (c *recreation) recordedDependants(ctx context.Context) (map[types.UID]dependant, error) {
	recorded := map[types.UID]dependant{}
	return recorded, read(ctx, c.store, c.receipt, func(s section, body json.RawMessage) (err error) {
		var object dependant
		switch s {
		case sectionDependant:
			err = json.Unmarshal(body, &object)
		case sectionResource:
			if owners := gjson.GetBytes(body, "metadata.ownerReferences"); owners.Exists() {
				object = dependant{Ref: refOf(body), UID: types.UID(gjson.GetBytes(body, "metadata.uid").Str)}
				err = json.Unmarshal([]byte(owners.Raw), &object.Owners)
			}
		}
		_, returning := c.returning[object.UID]
		if object.Owners = filter(object.Owners, c.returns); len(object.Owners) > 0 && !returning {
			recorded[object.UID] = object
		}
		return err
	})
}

type links struct{ owners, detached []metav1.OwnerReference }

func (c *recreation) relink(ctx context.Context, objects []dependant, change func(dependant, links) links) error {
	meter := progress.Start("Repairing owner references", int64(len(objects)))
	group, ctx := limited(ctx, c.options.Concurrency)
	for _, object := range objects {
		group.Go(func() error {
			defer meter.Add(1)
			err := c.client.Settle(ctx, func(ctx context.Context) error { return c.relinkOne(ctx, object, change) })
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("repairing the owner references of %s: %w", object.Ref, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *recreation) relinkOne(ctx context.Context, object dependant, change func(dependant, links) links) error {
	api := kube.For[metav1.PartialObjectMetadata](c.client, object.resource(), object.Namespace)
	live, err := api.Get(ctx, object.Name)
	if err != nil || live.UID != object.UID {
		return err
	}
	now := links{owners: live.OwnerReferences}
	if text := live.Annotations[detachedAnnotation]; text != "" {
		if err := json.Unmarshal([]byte(text), &now.detached); err != nil {
			return fmt.Errorf("the annotation %s: %w", detachedAnnotation, err)
		}
	}
	wanted := change(object, now)
	sameOwner := func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }
	if slices.EqualFunc(wanted.owners, now.owners, sameOwner) && slices.EqualFunc(wanted.detached, now.detached, sameOwner) {
		return nil
	}
	patch, err := wanted.patch(live.ResourceVersion)
	if err == nil {
		_, err = api.Patch(ctx, object.Name, types.MergePatchType, patch, kube.Write{})
	}
	return err
}

func (l links) patch(resourceVersion string) ([]byte, error) {
	type metadata struct {
		ResourceVersion string                  `json:"resourceVersion"`
		Owners          []metav1.OwnerReference `json:"ownerReferences"`
		Annotations     map[string]*string      `json:"annotations"`
	}
	change := metadata{ResourceVersion: resourceVersion, Owners: l.owners, Annotations: map[string]*string{detachedAnnotation: nil}}
	if len(l.detached) > 0 {
		text, err := json.Marshal(l.detached)
		if err != nil {
			return nil, err
		}
		change.Annotations[detachedAnnotation] = new(string(text))
	}
	return json.Marshal(map[string]metadata{"metadata": change})
}

// withOwners adds the owners that are lacking. An object can have one controller, so one that has adopted it since stays.
func withOwners(present, more []metav1.OwnerReference) []metav1.OwnerReference {
	controls := func(owner metav1.OwnerReference) bool { return owner.Controller != nil && *owner.Controller }
	for _, owner := range more {
		if !slices.ContainsFunc(present, func(p metav1.OwnerReference) bool { return p.UID == owner.UID || controls(p) && controls(owner) }) {
			present = append(slices.Clip(present), owner)
		}
	}
	return present
}
