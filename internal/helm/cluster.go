package helm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"

	"helm.sh/helm/v3/pkg/chartutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"belay/internal/kube"
)

// Cluster is what templates can see of a cluster. It answers each lookup once, so repeated renders agree.
type Cluster struct {
	// ctx is kept because Helm gives lookups none of its own.
	ctx          context.Context
	client       *kube.Client
	capabilities *chartutil.Capabilities
	replies      sync.Map
	failure      atomic.Pointer[error]
}

// Discover reads the cluster's version and the APIs that it serves.
func Discover(ctx context.Context, c *kube.Client) (*Cluster, error) {
	body, err := c.Do(ctx, kube.Request{Path: "/version"})
	var info version.Info
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's version: %w", err)
	}
	capabilities := chartutil.DefaultCapabilities.Copy()
	capabilities.KubeVersion = chartutil.KubeVersion{Version: info.GitVersion, Major: info.Major, Minor: info.Minor}
	client, err := discovery.NewDiscoveryClientForConfig(c.Config())
	if err != nil {
		return nil, err
	}
	err = c.Settle(ctx, func(context.Context) error {
		groups, lists, err := client.ServerGroupsAndResources()
		// Like Helm, go on without an aggregated API that is down.
		if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
			return err
		}
		capabilities.APIVersions = versionSet(groups, lists)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("discovering the cluster's APIs: %w", err)
	}
	return &Cluster{ctx: ctx, client: c, capabilities: capabilities}, nil
}

// versionSet names each version and kind once. As in Helm, a version counts even if its kinds could not be listed.
func versionSet(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) chartutil.VersionSet {
	served := sets.New[string]()
	for _, group := range groups {
		for _, version := range group.Versions {
			served.Insert(version.GroupVersion)
		}
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			served.Insert(path.Join(list.GroupVersion, resource.Kind))
		}
	}
	return sets.List(served)
}

// GetClientFor serves the template function lookup.
func (c *Cluster) GetClientFor(apiVersion, kind string) (dynamic.NamespaceableResourceInterface, bool, error) {
	resource, err := c.client.Resolve(c.ctx, schema.FromAPIVersionAndKind(apiVersion, kind))
	if errors.Is(err, kube.ErrNotServed) {
		err = nil
	}
	return lookup{cluster: c, resource: resource.GroupVersionResource}, resource.Namespaced, err
}

// lookup has the three methods that Helm calls.
type lookup struct {
	dynamic.NamespaceableResourceInterface
	cluster   *Cluster
	resource  schema.GroupVersionResource
	namespace string
}

func (l lookup) Namespace(namespace string) dynamic.ResourceInterface {
	l.namespace = namespace
	return l
}

func (l lookup) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, l.read(name, object)
}

func (l lookup) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list := &unstructured.UnstructuredList{}
	return list, l.read("", list)
}

func (l lookup) read(name string, into json.Unmarshaler) error {
	if l.resource.Empty() {
		return apierrors.NewNotFound(l.resource.GroupResource(), name)
	}
	c, at := l.cluster, kube.For[json.RawMessage](l.cluster.client, l.resource, l.namespace).Path(name)
	once, _ := c.replies.LoadOrStore(at, sync.OnceValues(func() ([]byte, error) { return c.client.Do(c.ctx, kube.Request{Path: at}) }))
	body, err := once.(func() ([]byte, error))()
	if err == nil {
		return into.UnmarshalJSON(body)
	}
	if !apierrors.IsNotFound(err) {
		c.failure.Store(&err)
	}
	return err
}
