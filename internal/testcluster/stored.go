package testcluster

import (
	"bytes"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Stored returns a CRD's objects as etcd holds them, unconverted.
func (c *Cluster) Stored(t testing.TB, group, plural string) []unstructured.Unstructured {
	t.Helper()
	prefix := "/registry/" + group + "/" + plural
	// "0" follows "/", so the range is every key below the prefix.
	query, err := json.Marshal(map[string][]byte{"key": []byte(prefix + "/"), "range_end": []byte(prefix + "0")})
	require.NoError(t, err)
	response, err := http.Post(c.Etcd+"/v3/kv/range", "application/json", bytes.NewReader(query))
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusOK, response.StatusCode)

	var reply struct{ Kvs []struct{ Value []byte } }
	require.NoError(t, json.NewDecoder(response.Body).Decode(&reply))
	objects := make([]unstructured.Unstructured, len(reply.Kvs))
	for i, entry := range reply.Kvs {
		require.NoError(t, objects[i].UnmarshalJSON(entry.Value))
	}
	return objects
}

// StoredVersions counts a CRD's objects by the version in which etcd holds them, such as {"v1": 3}.
func (c *Cluster) StoredVersions(t testing.TB, group, plural string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, object := range c.Stored(t, group, plural) {
		counts[object.GroupVersionKind().Version]++
	}
	return counts
}
