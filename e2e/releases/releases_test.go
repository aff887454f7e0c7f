//go:build e2e

// Package releases tests the turns that real charts and their histories take, beyond the kinds in the table of failures.
package releases

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

var (
	old    = chart.New("1.0.0").With("templates/settings.yaml", configMap("settings", "{version: '{{ .Chart.Version }}'}"))
	target = old.At("1.1.0")
	// untilVerified leaves a run that rollback takes back as an unfinished one.
	untilVerified = []string{"detect", "plan", "backup", "crd-migrate", "apply", "smoke-test"}
)

func configMap(name, data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: " + data + "}"
}

func install(t *testing.T, installed, next chart.Chart, args ...string) *harness.Case {
	t.Parallel()
	c := harness.New(t)
	c.Install(installed, args...)
	c.Env = c.Env.With(harness.Env{"BELAY_CHART": c.Folder(next), "BELAY_SOAK": "0s"})
	return c
}

func ids(findings []harness.Finding) (ids []string) {
	for _, f := range findings {
		ids = append(ids, f.ID)
	}
	return ids
}

func upgrade(c *harness.Case, env harness.Env) harness.Stage {
	c.T.Helper()
	stage := c.Stage(env)
	require.Zero(c.T, stage.Exit, stage.String())
	return stage
}

func assertBlocked(c *harness.Case, id string) {
	c.T.Helper()
	stage := c.Stage(nil)
	assert.Equal(c.T, harness.ExitBlocked, stage.Exit, stage.String())
	assert.Equal(c.T, []string{c.Expand(id)}, ids(stage.Found("block")))
}

func undo(c *harness.Case, accept string) harness.Result {
	c.NewRun()
	return c.Step("rollback", harness.Env{"BELAY_UNDO": "last", "BELAY_ACCEPT": accept})
}

func upgradeAndRollBack(c *harness.Case) {
	c.T.Helper()
	require.Zero(c.T, c.Advance(nil, untilVerified...).Exit)
	require.Zero(c.T, c.Step("rollback", nil).Exit)
}

func TestAHookMayNotReplaceAVolume(t *testing.T) {
	claim := `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`
	c := install(t, old.With("templates/claim.yaml", claim), target.With("templates/claim.yaml", claim))
	assertBlocked(c, "data-removed:PersistentVolumeClaim/${NS}/data")
}

func TestALeftoverHookIsFoundInThePlan(t *testing.T) {
	hook := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded}}}`
	generated := `{apiVersion: v1, kind: ConfigMap, metadata: {generateName: hook-, labels: {generated: 'yes'}, annotations: {helm.sh/hook: pre-upgrade}}}`
	c := install(t, old, target.With("templates/hooks.yaml", hook, generated))
	c.Create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook}}")
	assertBlocked(c, "write-refused:ServiceAccount/${NS}/hook")
	c.Delete("ServiceAccount/hook")
	upgrade(c, nil)
	made, err := c.List("ConfigMap", "generated")
	require.NoError(t, err)
	assert.Len(t, made, 1)
}

func TestStateInAConfigMapIsData(t *testing.T) {
	c := install(t, old.With("templates/state.yaml", configMap("state", "{}")), target)
	c.Patch("ConfigMap/state", "{data: {offset: '42'}}")
	assertBlocked(c, "data-removed:ConfigMap/${NS}/state")
}

func TestOnlyWhatThePlanSawIsDeleted(t *testing.T) {
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: value}}"
	c := install(t, old.With("templates/more.yaml", secret, configMap("state", "{}")), target)
	c.Delete("Secret/key")
	require.Zero(t, c.Advance(nil, "detect", "plan", "backup").Exit)
	made, written := c.Create(secret), c.Patch("ConfigMap/state", "{data: {offset: '42'}}")
	require.Zero(t, c.Advance(nil, "crd-migrate", "apply", "smoke-test", "promote").Exit)
	c.AssertKept(made, written)
}

func TestAnEditStillWarnsAfterARollback(t *testing.T) {
	c := install(t, old, target)
	c.Kubectl("patch", "configmap", "settings", "--patch", `{"data": {"version": "hotfix"}}`)
	upgradeAndRollBack(c)
	require.NoError(t, c.Has("ConfigMap/settings", "data.version", "hotfix"))
	assert.Equal(t, []string{c.Expand("edit-overwritten:ConfigMap/${NS}/settings")}, ids(upgrade(c, nil).Found("warn")))
}

func TestConfigurationThatBecameImmutableGoesBack(t *testing.T) {
	c := install(t, old, target.With("templates/settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, immutable: true, data: {version: new}}"))
	c.Patch("ConfigMap/settings", "{data: {mine: kept}}")
	upgradeAndRollBack(c)
	assert.NoError(t, c.Has("ConfigMap/settings", "data", `{"mine":"kept","version":"1.0.0"}`))
}

func TestAFailedRollbackHookCanBeAccepted(t *testing.T) {
	c := install(t, old, target)
	c.Env["BELAY_PROFILE"] = c.Profile(`hooks: {beforeRollback: [{name: fails, job: {spec: {backoffLimit: 0, template: {spec: {
  containers: [{name: main, image: '${REGISTRY}/busybox', command: [/bin/busybox, "false"]}]}}}}}]}`)
	require.Zero(t, c.Advance(nil, untilVerified...).Exit)
	require.Equal(t, harness.ExitFailed, c.Step("rollback", nil).Exit)
	require.Zero(t, undo(c, "rollback-hook-failed:before-rollback").Exit)
	c.AssertDeployed("1.0.0")
}

func TestUndoKeepsWhatWasAdoptedOrEditedSince(t *testing.T) {
	issued := configMap("issued", "{certificate: placeholder}")
	c := install(t, old.With("templates/issued.yaml", issued),
		target.With("templates/issued.yaml", issued).With("templates/account.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: theirs}}"))
	account := c.Create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: theirs}}")
	c.Patch("ConfigMap/issued", "{data: {certificate: first}}")
	c.Kubectl("patch", "configmap", "settings", "--patch", `{"data": {"version": "hotfix"}}`)
	upgrade(c, nil)
	rotated := c.Patch("ConfigMap/issued", "{data: {certificate: second}}")
	require.Zero(t, undo(c, "").Exit)
	c.AssertKept(account, rotated)
	assert.NoError(t, c.Has("ConfigMap/settings", "data.version", "hotfix"))
}

func TestUndoAsksBeforeItDropsLaterValues(t *testing.T) {
	c := install(t, old, target)
	upgrade(c, nil)
	c.Helm("upgrade", "widget", c.Env["BELAY_CHART"], "--set", "later=1")
	refused := undo(c, "")
	require.Equal(t, harness.ExitBlocked, refused.Exit)
	require.Zero(t, undo(c, refused.Findings[0].ID).Exit)
	c.AssertDeployed("1.0.0")
}

func TestGeneratedNamesAndEmptyKeysAreRoutine(t *testing.T) {
	job := configMap("'once-{{ randAlphaNum 5 | lower }}'", "{}")
	c := install(t, old.With("templates/once.yaml", job), target.With("templates/once.yaml", job).
		With("templates/empty.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: empty}\ndata:\n  token: {{ \"\" | b64enc }}"))
	assert.Equal(t, "routine", upgrade(c, nil).Fact("verdict"))
	assert.NoError(t, c.Has("Secret/empty", "data", `{"token":""}`))
}

func TestANullInTheProfileRemovesADefaultOnce(t *testing.T) {
	limited := chart.New("1.0.0").WithValues("{limits: {cpu: one, memory: two}}").With("templates/limits.yaml", configMap("limits", "{{ toJson .Values.limits }}"))
	c := install(t, limited, limited)
	env := harness.Env{"BELAY_CHART": c.Serve(limited), "BELAY_PROFILE": c.Profile("values: {limits: {cpu: null}}")}
	assert.Equal(t, "converged", upgrade(c, env).State)
	assert.NoError(t, c.Has("ConfigMap/limits", "data", `{"memory":"two"}`))
	assert.Equal(t, "up-to-date", upgrade(c, env).State)
}

func TestASubchartsRenamedValueIsNoticed(t *testing.T) {
	sub := func(key string) chart.Chart {
		store := chart.New("1.0.0").With("templates/store.yaml", configMap("store", "{size: '{{ .Values."+key+" }}'}"))
		store.Name = "store"
		return store
	}
	c := install(t, old.WithSubchart(sub("size")), target.WithSubchart(sub("capacity")), "--set", "store.size=3")
	assert.Equal(t, []string{"value-ignored:store.size"}, ids(c.Advance(nil, "detect", "plan").Found("warn")))
}

func TestFluxOwnsAReleaseOfCRDsAlone(t *testing.T) {
	crds := chart.New("1.0.0").With("templates/crd.yaml", chart.CRD{}.YAML())
	c := install(t, crds, crds.At("1.1.0"))
	c.Patch("CustomResourceDefinition/widgets.${GROUP}", "{metadata: {labels: {helm.toolkit.fluxcd.io/name: crds, helm.toolkit.fluxcd.io/namespace: flux}}}")
	assertBlocked(c, "managed-elsewhere:HelmRelease/flux/crds")
}
