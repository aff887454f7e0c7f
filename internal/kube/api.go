package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// API reads and writes one resource as T: an API type, unstructured.Unstructured, json.RawMessage,
// or metav1.PartialObjectMetadata, for which the server sends the metadata alone.
type API[T any] struct {
	client    *Client
	resource  schema.GroupVersionResource
	namespace string
	// task names the work of a list that reports its progress.
	task string
}

// Write holds the options of a write.
type Write struct {
	DryRun bool
	// FieldManager defaults to Belay's own.
	FieldManager string
	// Force takes over conflicting fields in a server-side apply.
	Force       bool
	Subresource string
}

// For returns the API of a resource. An empty namespace means a cluster-scoped resource, or all namespaces.
func For[T any](c *Client, resource schema.GroupVersionResource, namespace string) API[T] {
	return API[T]{client: c, resource: resource, namespace: namespace}
}

// Path returns the URL path of the collection, or of a name and subresource in it.
func (a API[T]) Path(parts ...string) string {
	collection := groupPath(a.resource.GroupVersion())
	if a.namespace != "" {
		collection = path.Join(collection, "namespaces", url.PathEscape(a.namespace))
	}
	collection = path.Join(collection, a.resource.Resource)
	for _, part := range parts {
		collection = path.Join(collection, url.PathEscape(part))
	}
	return collection
}

// Get reads one object.
func (a API[T]) Get(ctx context.Context, name string) (*T, error) {
	return a.call(ctx, Request{Path: a.Path(name)})
}

// Find is Get, with nil for an object that does not exist.
func (a API[T]) Find(ctx context.Context, name string) (*T, error) {
	object, err := a.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// Create sends a new object. Like the other writes it is sent once, so call it inside Settle.
func (a API[T]) Create(ctx context.Context, object *T, w Write) (*T, error) {
	return a.send(ctx, Request{Method: http.MethodPost, Path: a.Path(), Query: w.query()}, object)
}

// Update replaces an object, on the condition of its resourceVersion.
func (a API[T]) Update(ctx context.Context, name string, object *T, w Write) (*T, error) {
	return a.send(ctx, Request{Method: http.MethodPut, Path: a.Path(name, w.Subresource), Query: w.query()}, object)
}

// Patch changes an object.
func (a API[T]) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, w Write) (*T, error) {
	return a.call(ctx, Request{Method: http.MethodPatch, Path: a.Path(name, w.Subresource), Query: w.query(), ContentType: string(kind), Body: patch})
}

// Delete removes an object, and its dependants in the background unless the options say otherwise.
// An object that is already gone is no error.
func (a API[T]) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	options.PropagationPolicy = cmp.Or(options.PropagationPolicy, new(metav1.DeletePropagationBackground))
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = a.client.Do(ctx, Request{Method: http.MethodDelete, Path: a.Path(name), Query: url.Values{"dryRun": options.DryRun}, Body: body})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (a API[T]) send(ctx context.Context, r Request, object *T) (*T, error) {
	var err error
	if r.Body, err = json.Marshal(object); err != nil {
		return nil, err
	}
	return a.call(ctx, r)
}

func (a API[T]) call(ctx context.Context, r Request) (*T, error) {
	r.Accept = a.accept("PartialObjectMetadata")
	body, err := a.client.Do(ctx, r)
	if err != nil {
		return nil, err
	}
	object := new(T)
	return object, kjson.Unmarshal(body, object)
}

func (API[T]) accept(metadataKind string) string {
	if _, metadataOnly := any(new(T)).(*metav1.PartialObjectMetadata); metadataOnly {
		return "application/json;as=" + metadataKind + ";g=meta.k8s.io;v=v1, application/json"
	}
	return ""
}

func (w Write) query() url.Values {
	query := url.Values{"fieldManager": {cmp.Or(w.FieldManager, FieldManager)}}
	if w.DryRun {
		query.Set("dryRun", metav1.DryRunAll)
	}
	if w.Force {
		query.Set("force", "true")
	}
	return query
}
