//go:build e2e

package engines

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/e2e/operator/sample"
)

// installed is version 1.0.0 of the sample operator with one Widget. Its default successors store another API version.
type installed struct {
	*harness.Case
	widget harness.Object
	// release names the release, and upgrade adds the chart.
	release, upgrade Params
}

func install(t *testing.T, successors ...chart.Chart) installed {
	t.Helper()
	c := harness.New(t)
	c.Install(harness.Operator("1.0.0", "{crd: {storage: v1alpha1}}"))
	widget := c.Create("{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: kept}, spec: {replicas: 3}}")
	c.Await(func() error { return c.Has(widget.Ref, harness.ReadyStatus, "True") })
	release := Params{"release": c.Release, "namespace": c.Namespace, "operator": PutProfile(c, sample.Profile), "timeout": harness.Patience.String()}
	return installed{c, widget, release, release.With(Params{"chart": c.Push(successors...), "plain-http": "true", "soak": "2s"})}
}

// addGate gives the profile a check, with further keys, that cannot pass while the result is true. It keeps a run from ending before the test has acted.
func (o installed) addGate(keys string) *atomic.Bool {
	o.T.Helper()
	held := &atomic.Bool{}
	address := servePods(o.Case, http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		if held.Load() {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	remove(o.T, "configmap/"+o.release["operator"])
	PutProfile(o.Case, sample.Profile, fmt.Sprintf("  - {name: gate, http: {url: '%s'}, %s}", address, keys))
	return held
}

// servePods starts a server where pods reach this machine, which is where they reach its registry, and returns its URL.
func servePods(c *harness.Case, handler http.Handler) string {
	c.T.Helper()
	host, _, _ := strings.Cut(c.Registry, ":")
	listener, err := net.Listen("tcp", host+":0")
	if err != nil {
		c.T.Skipf("pods can reach this test only where the registry runs on its machine: %v", err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	c.T.Cleanup(server.Close)
	return server.URL
}

func (o installed) assertRuns(version string) {
	o.T.Helper()
	o.AssertDeployed(version)
	o.AssertReconciles(version)
	o.AssertKept(o.widget)
}

func assertPods(t *testing.T, run *Run, account string, count int) {
	t.Helper()
	pods := run.Pods()
	assert.Len(t, pods, count)
	for _, pod := range pods {
		assert.Equal(t, account, pod.Get("spec.serviceAccountName").String())
		for _, image := range pod.Get(`spec.containers.#(name!="wait")#.image`).Array() {
			assert.Contains(t, image.String(), "@sha256:")
		}
	}
}
