package blob_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/blob"
	"belay/internal/kube"
	"belay/internal/testcluster"
)

// Released records and backups lie in chunks like these, so every later release must read them.
func TestChunksOfFormatOneOpen(t *testing.T) {
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	store := blob.Store{Client: client, Namespace: cluster.Namespace(t)}
	for name, data := range map[string]map[string][]byte{
		"old.0": {"chunk": []byte("first, ")},
		"old.1": {"chunk": []byte("second"), "last": []byte("true")},
		"old.2": {"chunk": []byte(", and what a longer blob left")},
	} {
		chunk := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"belay/blob": "old"}}, Type: "belay/chunk", Data: data}
		_, err := kube.For[corev1.Secret](client, kube.Secrets, store.Namespace).Create(t.Context(), chunk, kube.Write{})
		require.NoError(t, err)
	}
	content, err := io.ReadAll(store.Read(t.Context(), "old"))
	require.NoError(t, err)
	assert.Equal(t, "first, second", string(content))
}
