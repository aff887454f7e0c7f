package testcluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	var u unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(text), &u))
	return &u
}

func TestStoredVersionsShowTheStoreRatherThanTheAPI(t *testing.T) {
	t.Parallel()
	c := Shared(t)
	group, namespace := c.Group(t), c.Namespace(t)
	_, err := c.Dynamic().Resource(crds).Create(t.Context(), object(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.`+group+`}
spec:
  group: `+group+`
  scope: Namespaced
  names: {plural: things, kind: Thing}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
`), metav1.CreateOptions{})
	require.NoError(t, err)

	things := c.Dynamic().Resource(schema.GroupVersionResource{Group: group, Version: "v2", Resource: "things"}).Namespace(namespace)
	thing := object(t, "{apiVersion: "+group+"/v2, kind: Thing, metadata: {name: one}}")
	require.EventuallyWithT(t, func(attempt *assert.CollectT) {
		_, err := things.Create(t.Context(), thing, metav1.CreateOptions{})
		assert.NoError(attempt, err)
	}, patience, pollInterval)

	assert.Equal(t, map[string]int{"v1": 1}, c.StoredVersions(t, group, "things"))
}

func TestPrivateClusterKeepsItsDataOverARestartAndLeavesNothing(t *testing.T) {
	t.Parallel()
	var dir string
	t.Run("restart", func(t *testing.T) {
		s := Private(t)
		dir = s.dir
		name := s.Namespace(t)

		s.StopAPIServer()
		_, err := s.Dynamic().Resource(namespaces).Get(t.Context(), name, metav1.GetOptions{})
		require.Error(t, err)

		require.NoError(t, s.RestartAPIServer(t.Context()))
		_, err = s.Dynamic().Resource(namespaces).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
	})
	assert.NoDirExists(t, dir)
}

func TestAnOrdinaryKubeconfigIsRefused(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte("{apiVersion: v1, kind: Config, clusters: [{name: production, cluster: {server: 'https://example.test'}}]}"), 0o600))
	_, err := connect(path)
	assert.ErrorContains(t, err, "not a test cluster's kubeconfig")
}
