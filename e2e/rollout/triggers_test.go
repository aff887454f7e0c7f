//go:build e2e

package rollout

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/e2e/operator/sample"
)

func (w *world) triggerFile(name string) string {
	return "../../pipelines/" + w.driver.name + "/triggers/" + name + ".yaml"
}

// webhook installs the engine's webhook as the manual says, and returns its address. The schedule stays out, since it would take every test's profile.
func (w *world) webhook(secret string) string {
	w.T.Helper()
	if w.driver.name == argo.name {
		w.atHome("apply", "--server-side", "--filename", w.triggerFile("webhook"))
		w.put("Secret", "argo-workflows-webhook-clients", "belay-trigger", fmt.Sprintf("{type: github, secret: %s}", secret))
		w.atHome("wait", "secret/belay-trigger.service-account-token", "--for=jsonpath={.data.token}", "--timeout="+harness.Patience.String())
		return argoServer + "/api/v1/events/belay/github"
	}
	engines.UseTriggers(w.T)
	w.put("Secret", "belay-webhook", "secret", secret)
	w.atHome("apply", "--server-side", "--filename", w.triggerFile("account"), "--filename", w.triggerFile("webhook"))
	w.removeLater("--filename", w.triggerFile("webhook"))
	w.atHome("wait", "eventlistener/belay-github", "--for=condition=Ready", "--timeout="+harness.Patience.String())
	return "/api/v1/namespaces/belay/services/el-belay-github:8080/proxy/"
}

// deliver sends a release event as GitHub does, signed unless the secret is empty. It offers a chart too, which must have no effect.
func (w *world) deliver(address, repository, secret string) int {
	w.T.Helper()
	body := fmt.Sprintf(`{"action": "published", "release": {"tag_name": "v9.0.0"}, "repository": {"full_name": %q}, "chart": "oci://registry.example/other"}`, repository)
	header := http.Header{"X-Github-Event": {"release"}, "X-Github-Delivery": {"7c1e6c0a-0000-4000-8000-000000000001"}}
	sign := func(name, prefix string, algorithm func() hash.Hash) {
		mac := hmac.New(algorithm, []byte(secret))
		mac.Write([]byte(body))
		header.Set(name, fmt.Sprintf("%s=%x", prefix, mac.Sum(nil)))
	}
	if secret != "" {
		sign("X-Hub-Signature", "sha1", sha1.New)
		sign("X-Hub-Signature-256", "sha256", sha256.New)
	}
	return w.send(http.MethodPost, address, header, body)
}

// rollouts returns the engine's runs of belay-rollout that have a parameter with this value.
func (w *world) rollouts(value string) []gjson.Result {
	w.T.Helper()
	return slices.DeleteFunc(w.list(w.driver.kind, "!belay/rollout"), func(run gjson.Result) bool {
		match := fmt.Sprintf(".#(value==%q)", value)
		return !run.Get("spec.params"+match).Exists() && !run.Get("spec.arguments.parameters"+match).Exists()
	})
}

// awaitRollouts waits for that many such runs, which must succeed.
func (w *world) awaitRollouts(value string, count int) {
	w.T.Helper()
	var runs []gjson.Result
	w.Await(func() error {
		if runs = w.rollouts(value); len(runs) < count {
			return fmt.Errorf("%d of %d rollouts have started", len(runs), count)
		}
		return nil
	})
	for _, run := range runs[:count] {
		adopted := engines.Adopt(w.Case, *w.driver.engine, run.Raw)
		require.True(w.T, adopted.Wait().Succeeded)
	}
}

// widget is the sample operator, with a switch for the cluster that has no node.
func widget(version string) chart.Chart {
	return harness.Operator(version, "{workloads: true, crd: {versions: [v1], storage: v1}}").Edit(func(text string) string {
		if strings.Contains(text, "kind: Deployment") || strings.Contains(text, "kind: ValidatingWebhookConfiguration") {
			return "{{ if .Values.workloads }}\n" + text + "\n{{ end }}"
		}
		return text
	})
}

func TestASignedWebhookCarriesAReleaseThroughTwoHopsToProduction(t *testing.T) {
	onEngines(t, 1, func(t *testing.T, w *world) {
		w.Install(widget("1.0.0"))
		w.production.install("widget", widget("1.0.0"), "--set=workloads=false")
		const kept = "{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: kept}, spec: {replicas: 3}}"
		inStaging, inProduction := w.staging.Create(kept), w.production.Create(kept)
		repository := "makers/" + w.Namespace
		w.describe("widget", "releases: {github: "+repository+", api: '"+w.health+"/staging'}", "environments:\n- name: staging\n  soak: 1s",
			"  "+strings.ReplaceAll(strings.TrimSpace(sample.Profile), "\n", "\n  "),
			"- {name: production, soak: 0s, kubeconfigSecret: "+w.secret+"}")
		secret := rand.Text()
		address := w.webhook(secret)

		t.Log("A wrong or missing signature starts nothing. The events that follow show that they have been dealt with.")
		forged := repository + "-forged"
		for _, wrong := range []string{"wrong", ""} {
			w.Await(func() error {
				if status := w.deliver(address, forged, wrong); status != http.StatusAccepted && status != http.StatusUnauthorized {
					return errors.New(http.StatusText(status))
				}
				return nil
			})
		}

		w.Push(widget("1.1.0"), widget("1.2.0"))
		for range 2 {
			require.Less(t, w.deliver(address, repository, secret), http.StatusMultipleChoices)
		}
		w.awaitRollouts(repository, 2)
		assert.Empty(t, w.rollouts(forged))

		hops := []string{"1.0.0", "1.1.0", "1.2.0"}
		w.assertVersions("widget", hops, hops)
		w.AssertReconciles("1.2.0")
		w.staging.AssertKept(inStaging)
		w.production.AssertKept(inProduction)
		staging, production := w.staging.stages(), w.production.stages()
		for hop := range 2 {
			assert.Equal(t, "service-verified", staging[hop].Get("state").String())
			assert.Equal(t, staging[hop].Get("target.digest").String(), production[hop].Get("target.digest").String())
		}
		assert.True(t, production[0].Get("started").Time().After(staging[1].Get("ended").Time()))
	})
}

func TestTheScheduleStartsARollout(t *testing.T) {
	onEngines(t, share, func(t *testing.T, w *world) {
		w.offer("app", "1.1.0")
		app := w.describe("app", noSoak)
		shipped, err := os.ReadFile(w.triggerFile("schedule"))
		require.NoError(t, err)

		// A copy of the schedule that fires each minute, for this operator alone.
		changes := []string{"name: belay-schedule", "name: " + w.Namespace, "17 * * * *", "'* * * * *'",
			"      - name: trigger\n", "      - {name: operator, value: " + app + "}\n      - name: trigger\n"}
		if w.driver.name == tekton.name {
			w.atHome("apply", "--server-side", "--filename", w.triggerFile("account"))
			changes = append(changes, "registry.example/belay/rollout", w.atHome("get", "task/belay-step-rollout", "--output=jsonpath={.spec.steps[0].image}"),
				"            env:\n", "            env:\n            - {name: BELAY_OPERATOR, value: "+app+"}\n")
		}
		narrowed := strings.NewReplacer(changes...).Replace(string(shipped))
		require.Contains(t, narrowed, app)
		schedule := strings.TrimSpace(w.atHome("create", "--filename", w.File("schedule.yaml", narrowed), "--output=name"))
		w.removeLater(schedule)
		w.Await(func() error {
			if len(w.rollouts(app)) == 0 {
				return errors.New("no rollout has started")
			}
			return nil
		})
		w.atHome("patch", schedule, "--type=merge", `--patch={"spec": {"suspend": true}}`)
		w.awaitRollouts(app, 1)
		assert.Equal(t, upgraded, w.staging.versions("app"))
		assert.Contains(t, w.rollouts(app)[0].Get("spec").Raw, `"schedule"`)
	})
}
