//go:build e2e

// Package rollout tests belay-rollout across two API servers. Staging is the sandbox. Production is a second server,
// which has no node, so the charts bring no workloads there.
package rollout

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/internal/testcluster"
)

// secondServer ends with the test binary.
var secondServer = sync.OnceValues(func() (*testcluster.Server, error) { return testcluster.Start(context.Background()) })

// listen opens a port at the registry's address, which is one that pods reach.
func listen(t testing.TB) net.Listener {
	t.Helper()
	host, _, _ := strings.Cut(os.Getenv("REGISTRY"), ":")
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err, "these tests serve pods from the registry's address, as in the sandbox")
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serve answers at such a port until the test ends, and returns its URL.
func serve(t testing.TB, handler http.HandlerFunc) string {
	server := &httptest.Server{Listener: listen(t), Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func forward(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = client.Close() }()
			server, err := net.Dial("tcp", address)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(server, client)
				_ = server.Close()
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}

// site is one test's share of one cluster.
type site struct {
	*harness.Case
	kubeconfig string
}

func (s site) install(release string, ch chart.Chart, args ...string) {
	s.T.Helper()
	s.Helm(append([]string{"install", release, s.Folder(ch), "--disable-openapi-validation", "--kubeconfig", s.kubeconfig}, args...)...)
}

// versions returns what each revision of a release has held, oldest first.
func (s site) versions(release string) []string {
	s.T.Helper()
	of := *s.Case
	of.Release = release
	var versions []string
	for _, revision := range of.History() {
		versions = append(versions, revision.Chart.Metadata.Version)
	}
	return versions
}

// world is two clusters, the namespace that holds the profiles, and a way to run rollouts.
type world struct {
	*harness.Case
	staging, production site
	driver              driver
	home                string
	// secret leads to production, and health is the address of the check's server.
	secret, health string
	// recovered makes a version that says it is starting turn out to work.
	recovered *atomic.Bool
}

func newWorld(t *testing.T, d driver) *world {
	t.Helper()
	server, err := secondServer()
	require.NoError(t, err)
	c := harness.New(t)
	there := *c
	there.Config = server.Config()
	there.Client = dynamic.NewForConfigOrDie(there.Config)
	there.Create("{apiVersion: v1, kind: Namespace, metadata: {name: '${NS}'}}")
	w := &world{
		Case: c, staging: site{c, os.Getenv("KUBECONFIG")}, production: site{&there, server.Kubeconfig},
		driver: d, home: engines.Namespace, secret: c.Namespace + "-production", recovered: &atomic.Bool{},
	}
	if d.engine == nil {
		w.home = c.Namespace
	}

	door := listen(t)
	go forward(door, strings.TrimPrefix(there.Config.Host, "https://"))
	config, err := clientcmd.LoadFromFile(server.Kubeconfig)
	require.NoError(t, err)
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	cluster.Server, cluster.TLSServerName = "https://"+door.Addr().String(), "localhost"
	kubeconfig, err := clientcmd.Write(*config)
	require.NoError(t, err)
	w.put("Secret", w.secret, "kubeconfig", string(kubeconfig))

	w.health = serve(t, w.serveHealth)
	return w
}

// serveHealth stands for the operator's own endpoint: /SITE/RELEASE answers with what the installed chart says of itself.
func (w *world) serveHealth(reply http.ResponseWriter, request *http.Request) {
	name, release, _ := strings.Cut(request.URL.Path[1:], "/")
	marker, _ := map[string]site{"staging": w.staging, "production": w.production}[name].Find("ConfigMap/" + release)
	health := marker.Field("data.health")
	if health == "starting" && w.recovered.Load() {
		health = "working"
	}
	_, _ = io.WriteString(reply, health)
}

// light is a version of an operator that is only a ConfigMap. Its value health is working, broken or starting.
func light(name, version string, values ...string) chart.Chart {
	ch := chart.New(version).With("templates/marker.yaml", `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {version: "{{ .Chart.Version }}", health: {{ .Values.health }}, place: {{ .Values.place }}}`)
	ch.Name = name
	return ch.WithValues("{health: working, place: unset}").WithValues(values...)
}

// installBoth installs a chart under its own name in both clusters.
func (w *world) installBoth(ch chart.Chart) {
	w.T.Helper()
	w.staging.install(ch.Name, ch)
	w.production.install(ch.Name, ch)
}

// check is a profile's check of a light operator. A version that is starting gets all the time that the test needs.
func (w *world) check(site, release, timeout string) string {
	return fmt.Sprintf("[{name: health, timeout: %s, http: {url: '%s/%s/%s', contains: working}}]", timeout, w.health, site, release)
}

// environments lists staging and production. The pieces are further keys of production's, in flow style.
func (w *world) environments(release string, production ...string) string {
	return fmt.Sprintf("environments:\n- {name: staging, soak: 0s, checks: %s}\n- {name: production, soak: 0s, kubeconfigSecret: %s, checks: %s, %s}",
		w.check("staging", release, "10s"), w.secret, w.check("production", release, "10s"), strings.Join(production, ", "))
}

// describe stores the profile of a release whose chart has the same name, and returns the operator's name.
func (w *world) describe(release string, pieces ...string) string {
	w.T.Helper()
	head := fmt.Sprintf("release: %[1]s\nnamespace: ${NS}\nchart: oci://${REGISTRY}/${NS}/%[1]s\nplainHTTP: true", release)
	text, err := os.ReadFile(w.Profile(append([]string{head}, pieces...)...))
	require.NoError(w.T, err)
	w.put("ConfigMap", w.operator(release), "profile.yaml", string(text))
	return w.operator(release)
}

func (w *world) operator(release string) string { return w.Namespace + "-" + release }

// put keeps a Secret or a ConfigMap in Belay's namespace until the test ends.
func (w *world) put(kind, name, key, value string) {
	w.T.Helper()
	field := map[string]string{"Secret": "stringData", "ConfigMap": "data"}[kind]
	w.Apply("user", fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: %s}, %s: {%s: %q}}", kind, name, w.home, field, key, value))
	w.removeLater(kind + "/" + name)
}

func (w *world) removeLater(args ...string) {
	w.T.Cleanup(func() {
		output, err := exec.Command("kubectl", slices.Concat([]string{"--namespace", w.home, "delete", "--wait=false", "--ignore-not-found"}, args)...).CombinedOutput()
		assert.NoError(w.T, err, "%s", output)
	})
}

// atHome runs kubectl in Belay's namespace.
func (w *world) atHome(args ...string) string {
	w.T.Helper()
	return w.Kubectl(append([]string{"--namespace", w.home}, args...)...)
}

// list returns the objects in Belay's namespace that a label selector matches, oldest first.
func (w *world) list(kind, selector string) []gjson.Result {
	w.T.Helper()
	return gjson.Get(w.atHome("get", kind, "--selector", selector, "--sort-by=.metadata.creationTimestamp", "--output=json"), "items").Array()
}

func (w *world) assertVersions(release string, staging, production []string) {
	w.T.Helper()
	assert.Equal(w.T, staging, w.staging.versions(release), "the revisions in staging")
	assert.Equal(w.T, production, w.production.versions(release), "the revisions in production")
}

// records returns the run records of the test's releases in one cluster, oldest first.
func (s site) records() []gjson.Result {
	s.T.Helper()
	template := `{{range .items}}{{with index .data "record.json"}}{{base64decode .}}{{"\n"}}{{end}}{{end}}`
	lines := s.Kubectl("--kubeconfig", s.kubeconfig, "--namespace", engines.Namespace, "get", "secrets", "--selector=belay/namespace=${NS},belay/run", "--output=go-template="+template)
	var records []gjson.Result
	for line := range strings.Lines(lines) {
		records = append(records, gjson.Parse(line))
	}
	slices.SortFunc(records, func(a, b gjson.Result) int { return a.Get("started").Time().Compare(b.Get("started").Time()) })
	return records
}

// stages returns the records of the runs that wrote.
func (s site) stages() []gjson.Result {
	s.T.Helper()
	return slices.DeleteFunc(s.records(), func(r gjson.Result) bool { return !r.Get("firstWrite").Exists() })
}
