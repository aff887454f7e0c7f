package crd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"path"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"

	"belay/internal/kube"
)

// scanBytes bounds the JSON of the objects that a scan works on at once. Decoded, an object is many times as large.
const scanBytes = 2 << 20

// Scan calls visit with every object of a CRD as one version serves it, from as many goroutines as there are cores.
func Scan(ctx context.Context, c *kube.Client, def *CRD, version string, visit func(*unstructured.Unstructured) error) error {
	return scanWith(ctx, c, def, version, runtime.GOMAXPROCS(0), visit)
}

func (s *session) scan(ctx context.Context, def *CRD, version string, visit func(*unstructured.Unstructured) error) error {
	return s.scans.do(ctx, func() error { return Scan(ctx, s.client, def, version, visit) })
}

func scanWith(ctx context.Context, c *kube.Client, def *CRD, version string, workers int, visit func(*unstructured.Unstructured) error) error {
	group, ctx := errgroup.WithContext(ctx)
	items, room := make(chan json.RawMessage, 8*workers), semaphore.NewWeighted(scanBytes)
	weight := func(item json.RawMessage) int64 { return min(int64(len(item)), scanBytes) }
	for range workers {
		group.Go(func() error {
			for item := range items {
				object := &unstructured.Unstructured{}
				if err := cmp.Or(context.Cause(ctx), kjson.Unmarshal(item, &object.Object)); err != nil {
					return err
				}
				if err := visit(object); err != nil {
					return err
				}
				room.Release(weight(item))
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(items)
		objects := kube.For[json.RawMessage](c, ResourceOf(def, version), "").Metered("Reading " + def.Name)
		return objects.Each(ctx, kube.Selection{}, func(item *json.RawMessage) error {
			if room.Acquire(ctx, weight(*item)) != nil {
				return context.Cause(ctx)
			}
			select {
			case items <- *item:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	})
	return group.Wait()
}

// firstPage lists one object, for the list's resourceVersion and its count of the rest.
func firstPage(ctx context.Context, c *kube.Client, def *CRD, version string) (page metav1.PartialObjectMetadataList, err error) {
	body, err := c.Do(ctx, kube.Request{Path: kube.For[header](c, ResourceOf(def, version), "").Path(), Query: url.Values{"limit": {"1"}}})
	if err != nil {
		return page, err
	}
	err = json.Unmarshal(body, &page)
	return page, err
}

// follow shows inspect each change from now on. The channel closes when inspect objects, or when the watch ends.
func follow(ctx context.Context, c *kube.Client, def *CRD, version string, inspect func(*unstructured.Unstructured) bool) (<-chan struct{}, error) {
	page, err := firstPage(ctx, c, def, version)
	if err != nil {
		return nil, err
	}
	stream, err := c.Stream(ctx, kube.Request{
		Path:  kube.For[header](c, ResourceOf(def, version), "").Path(),
		Query: url.Values{"watch": {"true"}, "resourceVersion": {page.ResourceVersion}},
	})
	if err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer func() { _ = stream.Close() }()
		defer close(ended)
		for events := json.NewDecoder(stream); ; {
			var event struct {
				Type   watch.EventType           `json:"type"`
				Object unstructured.Unstructured `json:"object"`
			}
			if events.Decode(&event) != nil || event.Type == watch.Error || event.Type != watch.Deleted && inspect(&event.Object) {
				return
			}
		}
	}()
	return ended, nil
}

// Ref names a CRD in a finding.
func Ref(def *CRD) string { return "CustomResourceDefinition/" + def.Name }

// ObjectRef names one of a CRD's objects in a finding.
func ObjectRef(def *CRD, object metav1.Object) string {
	return path.Join(def.Spec.Names.Kind, object.GetNamespace(), object.GetName())
}

// gone tells a deleted object from a version that is not served, which is "not found" too.
func gone(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && cmp.Or(status.ErrStatus.Details, &metav1.StatusDetails{}).Name == name
}

// refused reports whether the API server turned down a write for a reason that waiting does not cure.
func refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}
