package kube

import (
	"context"
	"errors"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names one object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// RefOf returns the reference to an object.
func RefOf(object *unstructured.Unstructured) Ref {
	return Ref{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// GroupVersionKind returns the kind that the reference names.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// String reads Kind/namespace/name, or Kind/name.
func (r Ref) String() string { return path.Join(r.Kind, r.Namespace, r.Name) }

// Identity is equal for references to one object through different versions of its group.
func (r Ref) Identity() string { return r.GroupVersionKind().Group + "/" + r.String() }

// Objects returns the API through which the referenced object is read and written.
func (c *Client) Objects(ctx context.Context, ref Ref) (API[unstructured.Unstructured], error) {
	resource, err := c.Resolve(ctx, ref.GroupVersionKind())
	return resource.objects(c, ref), err
}

// Find reads an object, in another version if its own is not served. It returns nil if there is none.
func (c *Client) Find(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	if resource, err := c.Resolve(ctx, ref.GroupVersionKind()); err == nil {
		if object, err := resource.find(ctx, c, ref); object != nil || err != nil {
			return object, err
		}
	}
	// A version that has stopped being served answers "not found" too, so ask discovery again.
	resource, err := c.ResolveAnyVersion(ctx, ref.GroupVersionKind())
	if errors.Is(err, ErrNotServed) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return resource.find(ctx, c, ref)
}

// find also serves the read-only account, which may list every kind. To get every kind would include a pod's exec.
func (r Resource) find(ctx context.Context, c *Client, ref Ref) (*unstructured.Unstructured, error) {
	object, err := r.objects(c, ref).Find(ctx, ref.Name)
	if !apierrors.IsForbidden(err) {
		return object, err
	}
	listed, listErr := r.objects(c, ref).List(ctx, Named(ref.Name))
	switch {
	case listErr != nil:
		return nil, err
	case len(listed) == 0:
		return nil, nil
	}
	return listed[0], nil
}

func (r Resource) objects(c *Client, ref Ref) API[unstructured.Unstructured] {
	if !r.Namespaced {
		ref.Namespace = ""
	}
	return For[unstructured.Unstructured](c, r.GroupVersionResource, ref.Namespace)
}
