package testcluster

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
)

var (
	namespaces      = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	serviceAccounts = schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}
	crds            = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// Name returns prefix with a random suffix.
func Name(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// Dynamic returns a client for setting up and inspecting objects.
func (c *Cluster) Dynamic() dynamic.Interface { return dynamic.NewForConfigOrDie(c.config) }

// Namespace creates a namespace in which pods can be created at once, and deletes it after the test.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name, client := Name("test"), c.Dynamic()
	namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	namespace.SetName(name)
	_, err := client.Resource(namespaces).Create(t.Context(), namespace, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		noteLeftover(t, name, client.Resource(namespaces).Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	err = wait.PollUntilContextTimeout(t.Context(), pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		_, err := client.Resource(serviceAccounts).Namespace(name).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	})
	require.NoError(t, err, "namespace %s got no default service account", name)
	return name
}

// Group returns an API group that no other test uses. Its CRDs, and those of its subgroups, are deleted after the test.
func (c *Cluster) Group(t testing.TB) string {
	t.Helper()
	group := Name("g") + ".example.test"
	t.Cleanup(func() {
		ctx, client := context.Background(), metadata.NewForConfigOrDie(c.config).Resource(crds)
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			noteLeftover(t, group, err)
			return
		}
		for _, crd := range list.Items {
			if strings.HasSuffix(crd.Name, "."+group) {
				noteLeftover(t, crd.Name, client.Delete(ctx, crd.Name, metav1.DeleteOptions{}))
			}
		}
	})
	return group
}

// noteLeftover does not fail the test, which may have stopped its API server on purpose.
func noteLeftover(t testing.TB, name string, err error) {
	if err != nil && !apierrors.IsNotFound(err) {
		t.Logf("%s was not removed: %v", name, err)
	}
}
