//go:build e2e

package checks

import (
	"archive/tar"
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/engines"
	"belay/e2e/harness"
)

const (
	prometheus = "service: {name: prometheus, port: 9090"
	proxied    = `{name: up, promql: {` + prometheus + `}, query: 'up{job=~"self|a&b"}', min: 1}},
  {name: healthy, http: {` + prometheus + `, path: "/-/healthy?verbose=1"}, contains: Healthy}}`
	direct = `{name: direct-up, promql: {url: "http://prometheus.${NS}.svc:9090", query: up == 1}},
  {name: direct-healthy, http: {url: "http://prometheus.${NS}.svc:9090/-/healthy"}}`
)

func startPrometheus(c *harness.Case) {
	path, err := exec.LookPath("prometheus")
	require.NoError(c.T, err)
	binary, err := os.ReadFile(path)
	require.NoError(c.T, err)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	require.NoError(c.T, archive.WriteHeader(&tar.Header{Name: "prometheus", Mode: 0o755, Size: int64(len(binary))}))
	_, err = archive.Write(binary)
	require.NoError(c.T, err)
	require.NoError(c.T, archive.Close())
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	require.NoError(c.T, err)
	image, err := mutate.AppendLayers(base, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
	require.NoError(c.T, err)
	require.NoError(c.T, crane.Push(image, c.Registry+"/prometheus:test", crane.Insecure))

	c.Create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: prometheus},
  data: {config: "scrape_configs: [{job_name: self, scrape_interval: 5s, static_configs: [{targets: ['127.0.0.1:9090']}]}]"}}`)
	c.Create("{apiVersion: v1, kind: Service, metadata: {name: prometheus}, spec: {selector: {app: prometheus}, ports: [{name: web, port: 9090}]}}")
	c.Create(`{apiVersion: v1, kind: Pod, metadata: {name: prometheus, labels: {app: prometheus}}, spec: {volumes: [{name: config, configMap: {name: prometheus}}],
  containers: [{name: prometheus, image: "${REGISTRY}/prometheus:test", command: [/prometheus, --config.file=/config/config],
    volumeMounts: [{name: config, mountPath: /config}], readinessProbe: {httpGet: {path: /-/ready, port: 9090}, periodSeconds: 2, timeoutSeconds: 10}}]}}`)
	c.Await(func() error { return c.Has("Pod/prometheus", harness.ReadyStatus, "True") })
}

func TestPrometheusChecks(t *testing.T) {
	c := install(t, settings(installed))
	startPrometheus(c)

	t.Log("From outside the cluster, a query that does not hold rolls the upgrade back.")
	stage := c.Stage(upgrade(c, settings(target), "checks: ["+proxied+", {name: down, timeout: 2s, promql: {"+prometheus+"}, query: up == 0}}]"))
	requireRolledBack(c, stage)
	assert.Contains(t, stage.Log, "the query returns no sample")

	t.Log("Those that hold verify it.")
	stage = c.Stage(upgrade(c, settings(target), "checks: ["+proxied+"]"))
	require.Equal(t, harness.ExitDone, stage.Exit, stage.String())
	assert.Equal(t, "service-verified", stage.State)

	t.Log("From a pod, a URL works too.")
	outcome := engines.Start(c, engines.Tekton, "belay-upgrade", engines.Params{
		"release": c.Release, "namespace": c.Namespace, "chart": c.Push(settings("1.2.0")), "plain-http": "true", "soak": "1s",
		"operator": engines.PutProfile(c, "checks: ["+proxied+", "+direct+"]"),
	}).Wait()
	assert.True(t, outcome.Succeeded, outcome.Reason)
	assert.Equal(t, "service-verified", outcome.Results["state"])
}
