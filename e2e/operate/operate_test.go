//go:build e2e

// Package operate tests what people see of runs: reports, the overview and notifications, and that none shows a secret.
package operate

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

var planted = map[string]string{
	"named value": "planted-password", "unnamed value": "planted in a plain value!", "chart Secret": "planted-in-the-chart",
	"URL": "planted-in-the-url", "login": "planted-login", "webhook": "planted-webhook-token",
}

const (
	hostile = `<script>alert(1)</script> [link](https://example.test) | cell`

	// The pod prints all that it was given, and exits if the chart says so.
	deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: widget, annotations: {note: '{{ .Chart.Version }} ` + hostile + `'}}
spec:
  selector: {matchLabels: {app: widget}}
  template:
    metadata: {labels: {app: widget}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: ${REGISTRY}/busybox
          command: [/bin/busybox, sh, -c, 'echo "$A $B $C"; echo "<b>leaving</b>"; {{ .Values.then }}']
          readinessProbe: {exec: {command: [/bin/busybox, "true"]}, initialDelaySeconds: 1, periodSeconds: 1}
          env:
            - {name: A, value: '{{ .Values.password }} {{ .Chart.Version }}'}
            - {name: B, value: '{{ .Values.greeting }} {{ .Chart.Version }}'}
            - {name: C, valueFrom: {secretKeyRef: {name: widget, key: key}}}`
	secret = `{apiVersion: v1, kind: Secret, metadata: {name: widget}, stringData: {key: 'planted-in-the-chart{{ .Chart.Version }}'}}`
	// The API server quotes the value that it refuses.
	invalid = `{apiVersion: v1, kind: ConfigMap, metadata: {name: invalid, labels: {a: '{{ .Values.greeting }}'}}}`
)

func belay(c *harness.Case, args ...string) string {
	c.T.Helper()
	out, err := exec.CommandContext(c.T.Context(), "../../bin/belay", args...).CombinedOutput()
	require.NoError(c.T, err, "%s", out)
	return string(out)
}

// plant installs a release with secrets all over it, and offers one version that is blocked, one that crashes and one that works.
func plant(c *harness.Case, notified http.HandlerFunc, more ...string) *httptest.Server {
	webhook := httptest.NewServer(notified)
	c.T.Cleanup(webhook.Close)
	base := chart.New("1.0.0").WithValues("{then: exec /bin/busybox sleep 3600}").
		With("templates/deployment.yaml", deployment).With("templates/secret.yaml", secret).With("templates/crd.yaml", chart.CRD{}.YAML())
	good := base.At("1.3.0").With("templates/crd.yaml", chart.CRD{Spec: chart.DefaultSpec + ", colour: {type: string}"}.YAML())
	repository := c.Repository(base.At("1.1.0").With("templates/invalid.yaml", invalid), base.At("1.2.0").WithValues("{then: exit 1}"), good)
	c.Install(base, "--set", "password="+planted["named value"], "--set", "greeting="+planted["unnamed value"])
	c.Create(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: outside}, stringData: {url: %q, username: belay, password: %q}}",
		webhook.URL+"/"+planted["webhook"], planted["login"]))
	c.Kubectl("create", "configmap", "widget", "--from-file=profile.yaml="+c.Profile(append(more,
		"release: widget", "namespace: ${NS}", "secret: outside", "notify: {secret: outside}", "chart: "+repository.URL+"/widget",
		`checks: [{name: runs, job: {spec: {template: {spec: {containers: [{name: main, image: '${REGISTRY}/busybox', command: [/bin/busybox, "true"]}]}}}}, skipBaseline: true}]`)...))
	c.Env = c.Env.With(harness.Env{"BELAY_HOME_NAMESPACE": "${NS}", "BELAY_OPERATOR": "widget"})
	return repository
}

func assertNoSecret(t *testing.T, shown map[string]string) {
	t.Helper()
	for place, text := range shown {
		for origin, value := range planted {
			for _, form := range []string{value, base64.StdEncoding.EncodeToString([]byte(value))[:16]} {
				assert.NotContains(t, text, form, "the secret from the %s is in %s", origin, place)
			}
		}
	}
}

func TestPeopleSeeTheRunsAndNoSecret(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	var mu sync.Mutex
	var notifications []string
	repository := plant(c, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if notifications = append(notifications, string(body)); len(notifications) == 1 {
			http.Error(w, "no such hook: "+r.URL.Path, http.StatusNotFound)
		}
	})

	shown := map[string]string{}
	withLogin := strings.Replace(repository.URL, "://", "://belay:"+planted["URL"]+"@", 1) + "/widget"
	for _, run := range []struct {
		version, state string
		env            harness.Env
	}{{"1.1.0", "blocked", harness.Env{"BELAY_CHART": withLogin}}, {"1.2.0", "failed", nil}, {"1.3.0", "service-verified", nil}} {
		stage := c.Stage(run.env.With(harness.Env{"BELAY_VERSION": run.version}))
		require.Equal(t, run.state, stage.State, stage.String())
		if stage.Rollback != nil {
			stage.Results = append(stage.Results, *stage.Rollback)
		}
		for _, result := range stage.Results {
			shown[run.version+" "+result.Step] = result.Stdout + result.Log
		}
		shown[run.version+" markdown"] = belay(c, "report", stage.Run)
		shown[run.version+" html"] = belay(c, "report", "--html", stage.Run)
	}
	shown["status"] = belay(c, "status", "--home-namespace", c.Namespace, "widget")
	shown["events"] = c.Kubectl("get", "events", "--all-namespaces", "--field-selector", "source=belay", "--output", "json")
	mu.Lock()
	defer mu.Unlock()
	shown["notifications"] = strings.Join(notifications, "\n")

	assertNoSecret(t, shown)

	var events []string
	for _, notification := range notifications {
		events = append(events, gjson.Get(notification, "event").String()+" "+gjson.Get(notification, "to").String())
		assert.Contains(t, gjson.Get(notification, "text").String(), c.Namespace+"/widget from 1.0.0")
	}
	assert.Equal(t, []string{"blocked 1.1.0", "rolled-back 1.2.0", "promoted 1.3.0"}, events)
	for _, reason := range []string{"BelayAccepted", "BelayBlocked", "BelayApplied", "BelayConverged", "BelayServiceVerified", "BelayRolledBack"} {
		assert.Contains(t, shown["events"], reason)
	}

	assert.Regexp(t, `widget +- +- +`+c.Namespace+`/widget +1\.3\.0 +1\.3\.0 +1\.3\.0\n`, shown["status"])
	assert.Regexp(t, `1\.0\.0 +1\.2\.0 +risky +rolled-back`, shown["status"])

	assert.Contains(t, shown["1.1.0 html"], "write-refused:ConfigMap/"+c.Namespace+"/invalid")
	assert.Contains(t, shown["1.2.0 html"], "&lt;b&gt;leaving&lt;/b&gt;")
	assert.Contains(t, shown["1.3.0 html"], "1.3.0 &lt;script&gt;alert(1)&lt;/script&gt;")
	assert.Contains(t, shown["1.3.0 markdown"], `1.3.0 \<script\>alert(1)\</script\> \[link\](https://example.test) \| cell`)
	assert.Contains(t, shown["1.3.0 markdown"], "spec.colour")
	assert.Contains(t, shown["1.3.0 markdown"], "-p undo="+c.Env["BELAY_RUN"])
	if folder := os.Getenv("BELAY_E2E_KEEP"); folder != "" {
		for name, text := range shown {
			require.NoError(t, os.WriteFile(folder+"/"+strings.ReplaceAll(name, " ", "."), []byte(text), 0o600))
		}
	}
}

func TestAReadOnlyPlanListsWhatItSkipped(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	old := chart.New("1.0.0").With("templates/secret.yaml", secret).With("templates/crd.yaml", chart.CRD{}.YAML())
	c.Install(old)
	widget := "{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: w}, spec: {size: 1}}"
	c.Create(widget)
	before := c.Fingerprint()
	token := strings.TrimSpace(c.Kubectl("create", "token", "belay-reader", "--namespace", "belay"))
	kubeconfig := c.File("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}], users: [{name: c, user: {token: %s}}]}`,
		c.Config.Host, base64.StdEncoding.EncodeToString(c.Config.CAData), token))
	target := old.At("1.1.0").With("templates/widget.yaml", widget).With("templates/crd.yaml", chart.CRD{Spec: chart.DefaultSpec + ", colour: {type: string}"}.YAML())
	env := harness.Env{"KUBECONFIG": kubeconfig, "BELAY_READ_ONLY": "true", "BELAY_CHART": c.Folder(target)}

	planned := c.Advance(env, "detect", "plan")
	require.Zero(t, planned.Exit, planned.String())
	assert.Equal(t, "risky", planned.Fact("verdict"))
	assert.Contains(t, planned.Fact(`findings.#(id=="write-unchecked:read-only").examples`), "Secret/"+c.Namespace+"/widget")
	assert.Contains(t, planned.Stdout, "object-adopted:Widget/"+c.Namespace+"/w", "the account reads custom resources")
	assert.Equal(t, 2, c.Step("backup", env).Exit, "a read-only plan is no ground for an upgrade")
	assert.NoError(t, c.Unchanged(before))
}
