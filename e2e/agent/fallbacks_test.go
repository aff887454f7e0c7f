//go:build e2e

package agent

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/e2e/operator/sample"
	"belay/internal/testgitea"
)

// widgets installs the sample operator with one Widget, and publishes later versions.
func (w world) widgets(later ...chart.Chart) harness.Object {
	w.T.Helper()
	w.Install(harness.Operator("1.0.0"))
	w.Push(later...)
	return w.Create("{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: w1}, spec: {replicas: 3}}")
}

func TestADirectJumpFailsAndTheRolloutGoesThroughTheVersionBetween(t *testing.T) {
	w := sampled(t)
	widget := w.widgets(harness.Operator("1.1.0", "{marker: {writes: migrated}}"), harness.Operator("1.2.0", "{marker: {requires: migrated}}"))
	w.describe("widget", sample.Profile, acting, "hops: direct")

	attempts := w.roll("widget", "service-verified")
	assert.Equal(t, []string{"1.2.0 rolled-back", "1.1.0 service-verified intermediate-version", "1.2.0 service-verified"}, story(attempts))
	assert.Contains(t, attempts[0].Get("replan.cause").String(), "has not been migrated")
	w.AssertReconciles("1.2.0")
	w.AssertKept(widget)
}

func TestABrokenPatchIsRolledBackAndAnotherIsTaken(t *testing.T) {
	w := sampled(t)
	widget := w.widgets(harness.Operator("1.1.0"), harness.Operator("1.1.1", "{flaw: crash}"))
	w.describe("widget", sample.Profile, acting)

	attempts := w.roll("widget", "service-verified")
	assert.Equal(t, []string{"1.1.1 rolled-back", "1.1.0 service-verified other-patch"}, story(attempts))
	assert.False(t, attempts[1].Get("review").Exists(), "a routine upgrade with no notes waits for no review")
	w.AssertReconciles("1.1.0")
	w.AssertKept(widget)
	assert.Empty(t, w.roll("widget", "held", harness.Env{"BELAY_TRIGGER": "schedule"}), "a schedule does not come back to the broken patch")
}

func TestAnUpgradeGetsTheDependencyThatItNeedsFirst(t *testing.T) {
	w := newWorld(t)
	w.Install(plain("widget", "1.0.0"))
	w.Helm("install", "vault", w.Folder(plain("vault", "1.0.0")))
	w.Push(plain("widget", "1.1.0"), plain("vault", "1.1.0"), plain("vault", "1.2.0"))
	w.describe("vault")
	w.describe("widget", acting, "dependencies: [{operator: vault, version: '~1.1', for: '>=1.1'}]")

	assert.Equal(t, []string{"1.1.0 blocked", "1.1.0 converged upgrade-dependency"}, story(w.roll("widget", "converged")))
	assert.Equal(t, "1.1.0", w.Get("ConfigMap/vault-settings").Field("data.version"))
	w.AssertDeployed("1.1.0")
}

func TestARenamedValueIsMovedInStagingAndOnlyProposedInProduction(t *testing.T) {
	w := newWorld(t)
	environments := w.withProduction(plain("widget", "1.0.0"), "--set", "logLevel=debug")
	w.Push(renamed("1.1.0"))
	w.describe("widget", acting, environments, changelog(t, renaming))

	attempts := w.roll("widget", "blocked")
	require.Equal(t, []string{"staging 1.1.0 blocked", "staging 1.1.0 service-verified move-values", "production 1.1.0 blocked"}, story(attempts))
	assert.JSONEq(t, `{"logging": {"verbosity": "debug"}}`, w.Helm("get", "values", "widget", "--output=json"))
	assert.Equal(t, "debug", w.Get("ConfigMap/widget-settings").Field("data.level"))
	assert.Equal(t, "1.0.0", w.Get("ConfigMap/"+w.Namespace+"-production/widget-settings").Field("data.version"))
	assert.Contains(t, attempts[2].Get("replan.note").String(), "verbosity: <the value of logLevel>")
	assert.Contains(t, w.advice(attempts[0].Get("replan")).Get(`trail.#(event=="proposal")#.text`).String(), "logLevel to logging.verbosity")
}

func TestAnUnknownFailureEndsInAHoldWithANote(t *testing.T) {
	w := sampled(t)
	widget := w.widgets(harness.Operator("1.1.0", "{flaw: crash}"))
	w.describe("widget", sample.Profile, acting)

	attempts := w.roll("widget", "rolled-back")
	require.Equal(t, []string{"1.1.0 rolled-back"}, story(attempts))
	assert.Equal(t, `["hold"]`, attempts[0].Get("replan.fallbacks.#.kind").Raw)
	for _, part := range []string{attempts[0].Get("stage").String(), "Version 1.0.0 is back", "does not recognise", "the widget index is corrupt", `skip: ["1.1.0"]`} {
		assert.Contains(t, attempts[0].Get("replan.note").String(), part)
	}
	w.AssertReconciles("1.0.0")
	w.AssertKept(widget)
}

func TestByDefaultAFallbackIsOnlyProposedAsAPullRequest(t *testing.T) {
	w := sampled(t)
	gitea := testgitea.Start(t)
	repository := gitea.Repository(t, "clusters")
	w.Install(plain("widget", "1.0.0"), "--set", "logLevel=debug")
	w.Push(renamed("1.1.0"))
	w.Create("{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {token: '" + gitea.Token + "'}}")
	w.describe("widget", changelog(t, renaming),
		fmt.Sprintf("agent: {proposals: {provider: gitea, repository: '%s/%s/clusters', file: widget.md, secret: git}}", gitea.URL, testgitea.User))

	first := w.roll("widget", "blocked")
	again := w.roll("widget", "blocked", harness.Env{"BELAY_TRIGGER": "schedule"})
	require.Equal(t, []string{"1.1.0 blocked"}, story(first))
	assert.Equal(t, first[0].Get("replan").Raw, again[0].Get("replan").Raw, "a schedule does not ask again about the same plan")
	w.AssertDeployed("1.0.0")
	pulls := gjson.Parse(gitea.Call(t, http.MethodGet, repository+"/pulls?state=open", "")).Array()
	require.Len(t, pulls, 1)
	assert.Contains(t, pulls[0].Get("title").String(), "move the value of logLevel to logging.verbosity")
	committed := gitea.Call(t, http.MethodGet, repository+"/raw/widget.md?ref="+pulls[0].Get("head.ref").String(), "")
	assert.Contains(t, committed, "verbosity: <the value of logLevel>")
	assert.Contains(t, committed, "logs stay in the cluster")
}

// failing is a version whose hook fails, which needs no operator to be rolled back.
func failing(ch chart.Chart) chart.Chart {
	return ch.With("templates/hook.yaml", `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: post-upgrade}}, spec: {backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: '${REGISTRY}/busybox', command: [/bin/busybox, 'false']}]}}}}`)
}

func TestFallbacksStopAtTheirLimit(t *testing.T) {
	w := sampled(t)
	w.Install(plain("widget", "1.0.0"))
	w.Push(plain("widget", "1.1.0"), failing(plain("widget", "1.1.1")), failing(plain("widget", "1.1.2")))
	w.describe("widget", "agent: {autonomy: act, attempts: 1}")

	attempts := w.roll("widget", "rolled-back")
	require.Equal(t, []string{"1.1.2 rolled-back", "1.1.1 rolled-back other-patch"}, story(attempts))
	assert.Contains(t, attempts[1].Get("replan.note").String(), "After 1.1.2 was rolled-back: take 1.1.1 instead.")
	assert.Equal(t, "1.1.0", attempts[1].Get("replan.fallbacks.0.version").String())
}

func TestProductionTakesTheDetourThatStagingFound(t *testing.T) {
	w := sampled(t)
	environments := w.withProduction(plain("widget", "1.0.0"))
	needsEarlier := failing(plain("widget", "1.2.0")).Edit(func(text string) string {
		return strings.Replace(text, "'false'", `'{{ eq (dig "data" "version" "" (lookup "v1" "ConfigMap" .Release.Namespace "widget-settings")) "1.1.0" }}'`, 1)
	})
	w.Push(plain("widget", "1.1.0"), needsEarlier)
	w.describe("widget", acting, environments, "hops: direct")

	assert.Equal(t, []string{
		"staging 1.2.0 rolled-back", "staging 1.1.0 service-verified intermediate-version", "staging 1.2.0 service-verified",
		"production 1.1.0 service-verified", "production 1.2.0 service-verified",
	}, story(w.roll("widget", "service-verified")))
}
