//go:build e2e

package agent

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"k8s.io/client-go/tools/clientcmd"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/internal/agent/modeltest"
	"belay/internal/settings"
)

const (
	reader  = "system:serviceaccount:belay:belay-reader"
	advisor = "system:serviceaccount:belay:belay-advisor"
)

func TestOnEachEngineTheStepsRunInPodsOfTheAdvisor(t *testing.T) {
	t.Parallel()
	engines.Each(t, func(t *testing.T, engine engines.Engine) {
		c := harness.New(t)
		c.Install(plain("widget", "1.0.0"), "--set", "logLevel=debug")
		c.Push(renamed("1.1.0"))
		operator := engines.PutProfile(c, source("widget"), acting, changelog(t, renaming))
		selector := "--selector=belay/operator=" + operator
		t.Cleanup(func() {
			output, err := exec.Command("kubectl", "--namespace", engines.Namespace, "delete", "secrets", selector).CombinedOutput()
			assert.NoError(t, err, "%s", output)
		})

		outcome := engines.Start(c, engine, "belay-rollout", engines.Params{"operator": operator, "soak": "0s"}).Wait()
		require.True(t, outcome.Succeeded)
		c.AssertDeployed("1.1.0")
		assert.Equal(t, "debug", c.Get("ConfigMap/widget-settings").Field("data.level"))

		var pods []string
		for _, pod := range gjson.Get(c.Kubectl("--namespace", engines.Namespace, "get", "pods", "--sort-by=.metadata.creationTimestamp", "--output=json"), "items").Array() {
			if purpose, ours := strings.CutPrefix(pod.Get("metadata.name").String(), operator+"-"); ours {
				pods = append(pods, fmt.Sprint(strings.Split(purpose, "-")[0], " ", pod.Get("spec.serviceAccountName"), " ", pod.Get("status.phase")))
			}
		}
		assert.Equal(t, []string{
			"plan belay Failed", "replan belay-advisor Succeeded", "plan belay Succeeded", "review belay-advisor Succeeded", "upgrade belay Succeeded",
		}, pods)
	})
}

// as returns the path of a kubeconfig that has only an account's rights.
func as(t *testing.T, account string) string {
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	require.NoError(t, err)
	require.NoError(t, clientcmd.ResolveLocalPaths(config))
	for _, credentials := range config.AuthInfos {
		credentials.Impersonate = account
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}

// stranded describes an upgrade that is blocked, and a model that looks at everything before it proposes a detour.
func (w world) stranded() *modeltest.Server {
	const quote = `"quote": "The verdict is routine, with"`
	server := modeltest.Start(w.T,
		modeltest.Call("notes", "events", `usage {"name": "logLevel"}`, `plan {"version": "1.0.1"}`, `plan {"version": "1.1.0"}`),
		modeltest.Call(`conclude {"cause": "A value is stranded.", `+quote+`, "fallbacks": [{"kind": "intermediate-version", "version": "1.0.1", "why": "It is routine.", `+quote+`}]}`))
	w.Install(plain("widget", "1.0.0"), "--set", "logLevel=debug")
	w.Push(plain("widget", "1.0.1"), renamed("1.1.0"))
	w.Create("{apiVersion: v1, kind: Secret, metadata: {name: model}, stringData: {token: the-api-key, password: another-login}}")
	w.Create("{apiVersion: v1, kind: Secret, metadata: {name: database}, stringData: {login: correct-horse}}")
	w.Create("{apiVersion: v1, kind: Event, metadata: {name: e}, type: Warning, reason: Denied, message: correct-horse was refused, involvedObject: {kind: Pod, name: p, namespace: '${NS}'}}")
	w.describe("widget", "agent: {model: {name: scripted, secret: model, url: '"+server.URL+"'}}")
	return server
}

func (w world) assertToldAllButSecrets(server *modeltest.Server) {
	w.T.Helper()
	for _, told := range []string{"dry runs. The verdict is blocked, with 1 findings.\n[block] value-ignored", "[redacted] was refused", "values set logLevel"} {
		assert.Contains(w.T, server.Told(), told)
	}
	assert.NotContains(w.T, server.Told(), "correct-horse")
	assert.Equal(w.T, "Bearer the-api-key", server.Requests()[0].Header.Get("Authorization"))
	assert.Empty(w.T, w.Kubectl("--namespace", settings.ReadOnlyNamespace, "get", "secrets", "--selector=belay/namespace=${NS}", "--output=name"))
}

// assertMayNot asks the API server about an account's rights: those that would change an operator or a record, and more.
func (w world) assertMayNot(account string, more ...string) {
	w.T.Helper()
	writes := []string{"update secrets -n belay", "create secrets -n belay", "patch deployments -n " + w.Namespace, "patch customresourcedefinitions", "create pods -n belay"}
	for _, request := range append(writes, more...) {
		answer, _ := w.Command("kubectl", append([]string{"auth", "can-i", "--as", account}, strings.Fields(request)...)...).Output()
		assert.Equal(w.T, "no\n", string(answer), request)
	}
}

func TestAModelSimulatesUnderTheReaderAndIsToldNoSecret(t *testing.T) {
	w := newWorld(t)
	server := w.stranded()
	w.NewRun()
	require.Equal(t, harness.ExitBlocked, w.Advance(harness.Env{"BELAY_OPERATOR": "widget"}, "detect", "plan").Exit)
	records := func() string {
		return w.Kubectl("--namespace", engines.Namespace, "get", "secrets", "--selector=belay/namespace=${NS}", "--output=jsonpath={.items[*].metadata.resourceVersion}")
	}
	before, recorded := w.Fingerprint(), records()

	result := w.Step("replan", harness.Env{"KUBECONFIG": as(t, reader)})
	require.Equal(t, harness.ExitDone, result.Exit)
	w.Kubectl("--namespace", settings.ReadOnlyNamespace, "delete", "secret", filepath.Base(result.Fact("advice")))
	assert.Equal(t, `["intermediate-version","hold"]`, result.Fact("fallbacks.#.kind"))
	w.assertToldAllButSecrets(server)
	assert.NotContains(t, result.Log+result.Stdout, "correct-horse")
	assert.NoError(t, w.Unchanged(before))
	assert.Equal(t, recorded, records())
	w.assertMayNot(reader)
}

func TestInARolloutAModelHasItsToolsUnderAnAccountThatReadsNothing(t *testing.T) {
	w := newWorld(t)
	server := w.stranded()
	saved := filepath.Join(t.TempDir(), "briefing.json")
	attempts := w.rollFrom(standIn(t, "replan", "export KUBECONFIG="+as(t, advisor)+`
kubectl --namespace belay-advice get secret "$BELAY_BRIEFING.0" --output='jsonpath={.data.chunk}' | base64 -d | gzip -d > `+saved+`
exec $REAL`))

	require.Equal(t, []string{"1.1.0 blocked"}, story(attempts))
	assert.Equal(t, `["intermediate-version","hold"]`, attempts[0].Get("replan.fallbacks.#.kind").Raw)
	w.assertToldAllButSecrets(server)
	briefing, err := os.ReadFile(saved)
	require.NoError(t, err)
	assert.Equal(t, `["token"]`, gjson.GetBytes(briefing, "ModelSecret.@keys").Raw)
	assert.JSONEq(t, `{"logLevel": ""}`, gjson.GetBytes(briefing, "Case.Plan.from.revision.config").Raw)
	assert.Empty(t, w.Kubectl("--namespace", settings.AdviceNamespace, "get", "secrets", "--selector=belay/desk="+attempts[0].Get("replan.run").String(), "--output=name"))
	w.AssertDeployed("1.0.0")
	w.assertMayNot(advisor, "list secrets --all-namespaces", "get secrets -n belay", "list secrets -n belay", "watch secrets -n belay",
		"list secrets -n belay-readonly", "get secrets -n "+w.Namespace, "list configmaps -n belay", "create pods -n belay-advice")
}

// standIn makes a folder of the steps in which one is a script. It gets the real step's path as $REAL.
func standIn(t *testing.T, name, script string) (folder string) {
	built, err := filepath.Abs(cmp.Or(os.Getenv("BELAY_E2E_BIN"), "../../bin"))
	require.NoError(t, err)
	folder = t.TempDir()
	for _, step := range slices.DeleteFunc(settings.Steps(), func(s settings.Step) bool { return s.Name == name || s == settings.Rollout }) {
		require.NoError(t, os.Symlink(filepath.Join(built, step.Name), filepath.Join(folder, step.Name)))
	}
	// The rollout looks for the steps beside its own file.
	require.NoError(t, exec.Command("cp", filepath.Join(built, "rollout"), folder).Run())
	require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\nREAL="+filepath.Join(built, name)+"\n"+script), 0o700))
	return folder
}

func (w world) rollFrom(folder string) []gjson.Result {
	w.T.Helper()
	command := exec.CommandContext(w.T.Context(), filepath.Join(folder, "rollout"))
	command.Env = append(os.Environ(), "BELAY_RUN="+w.NewRun(), "BELAY_OPERATOR=widget", "BELAY_SOAK=0s", "BELAY_HOME_NAMESPACE="+w.Namespace)
	command.Stderr = w.T.Output()
	output, err := command.Output()
	require.Error(w.T, err)
	return gjson.GetBytes(output, "operators.0.attempts").Array()
}

func TestTheRolloutChecksWhatIsHandedBack(t *testing.T) {
	w := sampled(t)
	w.Install(plain("widget", "1.0.0"), "--set", "logLevel=debug")
	w.Push(plain("widget", "0.9.0"), renamed("1.1.0"), plain("widget", "2.0.0"))
	w.describe("widget", acting)
	wrong := w.File("patch.yaml", `stringData: {advice.json: '{"format": 1, "step": "replan",
  "findings": [{"id": "value-ignored:logLevel", "severity": "info", "accepted": true}],
  "fallbacks": [{"kind": "accept"}, {"kind": "other-patch", "version": "2.0.0"}, {"kind": "intermediate-version", "version": "0.9.0"},
    {"kind": "move-values", "moves": {"logLevel": "image.repository"}}, {"kind": "upgrade-dependency", "operator": "stranger"}]}'}`)

	attempts := w.rollFrom(standIn(t, "replan", `name=$($REAL | sed 's|.*"advice":"[^/]*/\([^"]*\)".*|\1|')
kubectl --namespace belay-advice patch secret "$name" --patch-file `+wrong))
	require.Equal(t, []string{"1.1.0 blocked"}, story(attempts))
	assert.Equal(t, `["hold"]`, attempts[0].Get("replan.fallbacks.#.kind").Raw)
	assert.Equal(t, "block", attempts[0].Get("findings.0.severity").String())
	assert.Len(t, w.advice(attempts[0].Get("replan")).Get("fallbacks").Array(), 5, "what was proposed is kept for the audit")
	w.AssertDeployed("1.0.0")
}

func TestAReviewThatFailsIsNotTakenForAllClear(t *testing.T) {
	w := sampled(t)
	environments := w.withProduction(plain("widget", "1.0.0"))
	w.Push(plain("widget", "1.1.0"))
	w.describe("widget", environments, changelog(t, "## 1.1.0\n- Drops SmokeSignals mode.\n"))

	attempts := w.rollFrom(standIn(t, "review", "exit 1"))
	require.Equal(t, []string{"staging 1.1.0 service-verified", "production 1.1.0 refused"}, story(attempts))
	assert.Equal(t, "review-failed", attempts[1].Get("findings.0.id").String())
}
