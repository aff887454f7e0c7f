package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The built-in resources that Belay names.
var (
	ConfigMaps         = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Events             = schema.GroupVersionResource{Version: "v1", Resource: "events"}
	Namespaces         = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	Pods               = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Secrets            = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	Services           = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	Deployments        = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	ReplicaSets        = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}
	StatefulSets       = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}
	DaemonSets         = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}
	Jobs               = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	Leases             = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	EndpointSlices     = schema.GroupVersionResource{Group: "discovery.k8s.io", Version: "v1", Resource: "endpointslices"}
	CRDs               = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	APIServices        = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	ValidatingWebhooks = schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"}
	MutatingWebhooks   = schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "mutatingwebhookconfigurations"}
)

// ErrNotServed means that the cluster does not serve a kind in that version.
var ErrNotServed = errors.New("not served by this cluster")

// Resource is where a kind is served.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Resolve finds the resource of a kind. Only hits are cached, since a run adds kinds as it goes.
func (c *Client) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	if _, cached := c.kinds.Load(kind); !cached {
		if _, err := c.Resources(ctx, kind.GroupVersion()); err != nil {
			return Resource{}, err
		}
	}
	cached, _ := c.kinds.Load(kind)
	if resource, served := cached.(Resource); served {
		return resource, nil
	}
	return Resource{}, fmt.Errorf("%s in %s is %w", kind.Kind, kind.GroupVersion(), ErrNotServed)
}

// Resources lists what a group version serves now, without subresources. An unknown one serves nothing.
func (c *Client) Resources(ctx context.Context, version schema.GroupVersion) ([]Resource, error) {
	var list metav1.APIResourceList
	if err := c.discover(ctx, groupPath(version), &list); err != nil {
		return nil, err
	}
	var resources []Resource
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			resource := Resource{GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced}
			c.kinds.Store(version.WithKind(r.Kind), resource)
			resources = append(resources, resource)
		}
	}
	return resources, nil
}

// ResolveAnyVersion is Resolve, falling back to another version of the group that serves the kind.
func (c *Client) ResolveAnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	c.kinds.Delete(kind)
	resource, err := c.Resolve(ctx, kind)
	if !errors.Is(err, ErrNotServed) || kind.Group == "" {
		return resource, err
	}
	var group metav1.APIGroup
	if err := c.discover(ctx, path.Join("/apis", kind.Group), &group); err != nil {
		return Resource{}, err
	}
	for _, version := range group.Versions {
		other := kind.GroupKind().WithVersion(version.Version)
		c.kinds.Delete(other)
		if resource, err := c.Resolve(ctx, other); !errors.Is(err, ErrNotServed) {
			return resource, err
		}
	}
	return Resource{}, err
}

func (c *Client) discover(ctx context.Context, at string, into runtime.Object) error {
	body, err := c.Do(ctx, Request{Path: at})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("discovering %s: %w", at, err)
	}
	return json.Unmarshal(body, into)
}

func groupPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return path.Join("/api", version.Version)
	}
	return path.Join("/apis", version.Group, version.Version)
}
