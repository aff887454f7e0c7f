//go:build e2e

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness/chart"
	"belay/internal/kube"
	"belay/internal/testcluster"
)

const (
	group     = "example.test"
	namespace = "default"
	release   = "widget"
)

// site is a cluster of the benchmark's own, with no node. Its release has no workloads.
type site struct {
	stopwatch
	cluster *testcluster.Server
	client  *kube.Client
}

func newSite(b *testing.B) site {
	for _, tool := range []string{"kubectl", "helm4"} {
		testcluster.Tool(b, tool)
	}
	cluster := testcluster.Private(b)
	client, err := kube.New(cluster.Config())
	require.NoError(b, err)
	watch := newStopwatch(b, cluster.Kubeconfig).with("BELAY_RELEASE="+release, "BELAY_NAMESPACE="+namespace, "BELAY_PLAIN_HTTP=true", "BELAY_SOAK=0s")
	return site{stopwatch: watch, cluster: cluster, client: client}
}

func (s site) install(b *testing.B, c chart.Chart) {
	s.run(b, "helm4", "install", release, folderOf(b, c), "--namespace", namespace, "--disable-openapi-validation")
}

// begin starts a run towards a chart, and returns a stopwatch for its further steps.
func (s site) begin(b *testing.B, target chart.Chart) stopwatch {
	w := s.newRun(folderOf(b, target))
	w.run(b, step("detect"))
	return w
}

func (s site) newRun(reference string) stopwatch {
	return s.with("BELAY_RUN="+testcluster.Name("bench"), "BELAY_CHART="+reference)
}

// step times one of Belay's binaries, and returns its JSON.
func (w stopwatch) step(b *testing.B, name string) (timing, gjson.Result) {
	b.Helper()
	s, output := w.measure(b, step(name))
	return s, gjson.Parse(output)
}

// bare is a chart with one ConfigMap, which differs between versions.
func bare(version string) chart.Chart {
	return chart.New(version).With("templates/version.yaml",
		fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {version: %q}}", version))
}

func folderOf(b *testing.B, c chart.Chart) string {
	folder, err := c.Edit(strings.NewReplacer("${GROUP}", group).Replace).WriteFolder(b.TempDir())
	require.NoError(b, err)
	return folder
}

func fileOf(b *testing.B, name string, content []byte) string {
	path := filepath.Join(b.TempDir(), name)
	require.NoError(b, os.WriteFile(path, content, 0o600))
	return path
}
