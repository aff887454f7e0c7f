package crd_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/kube"
	"belay/internal/testcluster"
)

// Only etcd can give a CRD spec.preserveUnknownFields today, as a cluster from before Kubernetes 1.22 does.
func TestACRDThatNeverPruned(t *testing.T) {
	cluster := testcluster.Private(t).Cluster
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	f := &crdtest.Fixture{T: t, Cluster: cluster, Client: client, Group: "example.test"}
	f.Install(f.Widgets(withLegacy))
	legacy := f.Live()
	legacy.Spec.PreserveUnknownFields, legacy.ResourceVersion = true, ""
	value, err := json.Marshal(legacy)
	require.NoError(t, err)
	put, err := json.Marshal(map[string][]byte{"key": []byte("/registry/apiextensions.k8s.io/customresourcedefinitions/" + f.Name()), "value": value})
	require.NoError(t, err)
	reply, err := http.Post(cluster.Etcd+"/v3/kv/put", "application/json", bytes.NewReader(put))
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	require.Eventually(t, func() bool {
		created, err := f.Objects("v1").Create(t.Context(), f.Widget("v1", "w1", "unknown: x"), kube.Write{DryRun: true})
		return err == nil && created.Object["unknown"] == "x"
	}, time.Minute, 100*time.Millisecond)
	_, err = f.Objects("v1").Create(t.Context(), f.Widget("v1", "w1", "spec: {size: 1, unknown: x}"), kube.Write{})
	require.NoError(t, err)

	transition := f.To(f.Widgets(withModern))
	f.Client = dyingAt(client, 1)
	rollBack(f, transition)
	f.Client = client

	require.NoError(t, only(crd.Expand(t.Context(), f.Client, transition)))
	assert.False(t, f.Live().Spec.PreserveUnknownFields)
	rollBack(f, transition)
	f.Holds("v1", "w1", "spec: {size: 1, unknown: x}")
}
