//go:build e2e

// Package agent tests review and replan, by themselves and within rollouts.
package agent

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

const (
	acting = "agent: {autonomy: act}"
	// share is that of the slower cases that a run without BELAY_E2E_FULL tries.
	share = 0.25
)

// world is a case whose profiles are in its own namespace, for rollouts without an engine.
type world struct{ *harness.Case }

func newWorld(t *testing.T) world {
	t.Parallel()
	w := world{harness.New(t)}
	w.Env = harness.Env{"BELAY_HOME_NAMESPACE": w.Namespace, "BELAY_SOAK": "0s", "BELAY_TIMEOUT": harness.Patience.String()}
	return w
}

func sampled(t *testing.T) world {
	harness.Sample(t, share)
	return newWorld(t)
}

func source(release string) string {
	return fmt.Sprintf("release: %[1]s\nnamespace: ${NS}\nchart: oci://${REGISTRY}/${NS}/%[1]s\nplainHTTP: true", release)
}

// describe stores the profile of an operator, whose release and chart have its name.
func (w world) describe(operator string, pieces ...string) {
	w.T.Helper()
	text, err := os.ReadFile(w.Profile(append([]string{source(operator)}, pieces...)...))
	require.NoError(w.T, err)
	w.Apply("user", fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {profile.yaml: %q}}", operator, text))
}

// roll runs a rollout, which must end in the state, and returns the attempts of its last operator.
func (w world) roll(operator, state string, env ...harness.Env) []gjson.Result {
	w.T.Helper()
	w.NewRun()
	all := harness.Env{"BELAY_OPERATOR": operator}
	for _, more := range env {
		all = all.With(more)
	}
	result := w.Step("rollout", all)
	require.Equal(w.T, state, result.Fact("operators|@reverse|0.state"))
	require.Equal(w.T, state == "service-verified" || state == "converged" || state == "held", result.Exit == harness.ExitDone)
	return gjson.Get(result.Stdout, "operators|@reverse|0.attempts").Array()
}

// story gives each attempt as its environment, version, state and the fallback that it was.
func story(attempts []gjson.Result) []string {
	var lines []string
	for _, a := range attempts {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(a.Get("environment"), " ", a.Get("version"), " ", a.Get("state"), " ", a.Get("fallback.kind"))), " "))
	}
	return lines
}

// advice reads what the rollout kept of a consultation.
func (w world) advice(consultation gjson.Result) gjson.Result {
	w.T.Helper()
	text, err := base64.StdEncoding.DecodeString(w.Get("Secret/" + consultation.Get("advice").String()).Field(`data.advice\.json`))
	require.NoError(w.T, err)
	return gjson.ParseBytes(text)
}

// light is a version of an operator that is only a ConfigMap, which shows one value.
func light(name, version, key, defaults string) chart.Chart {
	ch := chart.New(version).With("templates/settings.yaml",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"-settings}, data: {version: '{{ .Chart.Version }}', level: '{{ .Values."+key+" }}'}}")
	ch.Name = name
	return ch.WithValues(defaults)
}

func plain(name, version string) chart.Chart {
	return light(name, version, "logLevel", "{logLevel: info}")
}

func renamed(version string) chart.Chart {
	return light("widget", version, "logging.verbosity", "{logging: {verbosity: info}}")
}

const renaming = "## 1.1.0\n### Breaking changes\n- The value `logLevel` was renamed to `logging.verbosity`.\n"

// changelog serves notes at the registry's address, which pods reach too, and returns the profile's lines for them.
func changelog(t *testing.T, text string) string {
	host, _, _ := strings.Cut(os.Getenv("REGISTRY"), ":")
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err)
	serve := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(serve)}}
	server.Start()
	t.Cleanup(server.Close)
	return "releases: {changelog: '" + server.URL + "/CHANGELOG.md'}"
}

// withProduction installs a chart in a second namespace too, and returns the profile's lines for both environments.
func (w world) withProduction(ch chart.Chart, args ...string) string {
	w.T.Helper()
	w.Create("{apiVersion: v1, kind: Namespace, metadata: {name: '${NS}-production'}}")
	w.Install(ch, args...)
	there := *w.Case
	there.Namespace += "-production"
	there.Install(ch, args...)
	health := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w.T.Cleanup(health.Close)
	return "checks: [{name: health, http: {url: '" + health.URL + "'}}]\n" +
		"environments: [{name: staging}, {name: production, namespace: '${NS}-production', approvalTimeout: 1s}]"
}
