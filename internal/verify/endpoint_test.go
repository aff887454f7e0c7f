package verify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/testcluster"
)

// try runs one check for up to that long.
func (s *scene) try(text string, timeout time.Duration) (Result, error) {
	s.setChecks("{name: check, " + text + "}")
	s.subject.Timeout = timeout
	return checker{Check: s.subject.Checks[0], client: s.client, subject: s.subject, occasion: after}.run(s.t.Context())
}

func TestHTTP(t *testing.T) {
	s := newScene(t)
	var warmups atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.Header.Get("Authorization") != "Bearer hunter2" && password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/", http.StatusFound)
		case r.URL.Path == "/slow" && warmups.Add(1) < 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprint(w, "serving "+r.Header.Get("X-Tenant"))
		}
	}))
	defer server.Close()
	for name, data := range map[string]string{"token": `token: "hunter2\n"`, "login": "username: me, password: hunter2", "ca": ""} {
		s.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: $NS}, data: {ca.crt: %s}, stringData: {%s}}", name, caOf(server), data))
	}
	for _, tc := range []struct{ path, rest, failure string }{
		{"/", "secret: token, headers: {X-Tenant: blue}, contains: serving blue", ""},
		{"/slow", "secret: login", ""},
		{"/", "secret: ca, status: 401", ""},
		{"/", "secret: token, contains: green", `lacks "green"`},
		{"/?key=hunter2", "secret: ca", "answers 401"},
		{"/moved", "secret: token", "answers 302"},
		{"/?key=hunter2", "", "certificate"},
		{"/", "secret: absent", "there is no Secret absent"},
	} {
		timeout := patience
		if tc.failure != "" {
			timeout = 2 * time.Second
		}
		result, _ := s.try(fmt.Sprintf("http: {url: %q, %s}", server.URL+tc.path, tc.rest), timeout)
		assert.Equal(t, tc.failure == "", result.Passed, "%+v: %s", tc, result.Message)
		assert.Contains(t, result.Message, tc.failure)
		assert.NotContains(t, result.Message, "hunter2")
	}
}

func TestTheAPIServersRefusalIsNotTheServicesAnswer(t *testing.T) {
	result, _ := newScene(t).try("http: {service: {name: absent, port: 80}, status: 404}", 2*time.Second)
	assert.False(t, result.Passed)
	assert.Contains(t, result.Message, `"absent" not found`)
}

func startPrometheus(t *testing.T) string {
	ports, err := testcluster.FreePorts(1)
	require.NoError(t, err)
	address, dir := "127.0.0.1:"+ports[0], t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "scrape_configs: [{job_name: self, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", address), 0o600))
	ctx, stop := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, testcluster.Tool(t, "prometheus"), "--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+address)
	t.Cleanup(func() {
		stop()
		_ = command.Wait()
	})
	require.NoError(t, command.Start())
	return "http://" + address
}

func TestPromQLAgainstPrometheus(t *testing.T) {
	s := newScene(t)
	address := startPrometheus(t)
	// A scrape can time out on a busy machine, so the queries that must fail do not rest on one.
	const one = `label_replace(vector(1), "job", "self", "", "")`
	for _, tc := range []struct {
		query, bounds, failure string
		badInput               bool
	}{
		{query: `up{job="self"} == 1`},
		{query: `up{job=~"self|a&b#c"} + 1`, bounds: "min: 2, max: 2"},
		{query: `scalar(up) - 1`, bounds: "max: 0"},
		{query: one + " == 0", failure: "no sample"},
		{query: one, bounds: "max: 0.5", failure: "job=self} is 1, over the maximum of 0.5"},
		{query: one + " == bool 0", bounds: "min: 1", failure: "under the minimum"},
		{query: `vector(0) / 0`, bounds: "max: 1", failure: "not a number"},
		{query: `up{`, failure: "parse error", badInput: true},
		{query: `up[1m]`, failure: "gives a matrix", badInput: true},
	} {
		timeout := patience
		if tc.failure != "" && !tc.badInput {
			timeout = time.Second
		}
		result, err := s.try(fmt.Sprintf("promql: {url: %q, query: %q, %s}", address+"/", tc.query, tc.bounds), timeout)
		assert.Equal(t, tc.failure == "", result.Passed, "%s: %s", tc.query, result.Message)
		assert.Contains(t, result.Message, tc.failure)
		assert.Equal(t, tc.badInput, errors.Is(err, fault.ErrBadInput), tc.query)
	}
}
