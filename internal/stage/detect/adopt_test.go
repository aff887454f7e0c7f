package detect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/redact"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/stage"
	"belay/internal/step"
	"belay/internal/testcluster"
)

func TestTheInstalledManifestsAreFetchedThoughNothingListsVersions(t *testing.T) {
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	id := release.ID{Name: "widget", Namespace: cluster.Namespace(t), Manifests: true}
	manifest := func(version string) []byte {
		return fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {%s: %s}}}", versionLabel, version)
	}
	objects, err := release.Parse(string(manifest("v0.36.0")))
	require.NoError(t, err)
	_, err = kube.For[unstructured.Unstructured](client, kube.ConfigMaps, id.Namespace).Create(t.Context(), objects[0], kube.Write{})
	require.NoError(t, err)

	for _, c := range []struct{ published, asked string }{{"v", "v"}, {"v", ""}, {"", "v"}, {"", ""}} {
		server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
			c.published + "0.36.0/release.yaml": {Data: manifest("v0.36.0")}, c.published + "0.37.0/release.yaml": {Data: manifest("v0.37.0")},
		}))
		t.Cleanup(server.Close)
		s := &stage.Session{
			Settings: settings.Stage{RecordNamespace: id.Namespace}, Cluster: client, Result: &stage.Result{Result: step.Result{Secrets: &redact.Secrets{}}},
			Profile: &profile.Profile{Manifests: server.URL + "/{version}/release.yaml", Version: c.asked + "0.37.0"},
		}
		origin, err := source.Open(t.Context(), s.Profile, s.Home.Secret)
		require.NoError(t, err)
		found, err := Look(t.Context(), s, id, origin)
		require.NoError(t, err)
		assert.Equal(t, "0.36.0", found.Installed.Version)
		assert.Contains(t, string(found.Pin.Installed), "v0.36.0", c)
		assert.Contains(t, string(found.Pin.Target), "v0.37.0", c)
	}
}
