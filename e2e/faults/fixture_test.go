//go:build e2e

// Package faults kills the steps, loses their replies and takes their API server away, and checks what is left.
package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/internal/testcluster"
)

var steps = []string{"detect", "plan", "backup", "crd-migrate", "apply", "smoke-test", "promote"}

const (
	deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: widget}
spec:
  selector: {matchLabels: {app: widget}}
  template:
    metadata: {labels: {app: widget, version: '{{ .Chart.Version }}'}}
    spec:
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      containers: [{name: main, image: '${REGISTRY}/pause', imagePullPolicy: IfNotPresent}]`
	chartHook = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}}`
	jobHook   = `
hooks:
  beforeApply:
    - name: prepare
      job: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: '${REGISTRY}/busybox', command: [/bin/busybox, "true"]}]}}}}`
)

// upgrade changes, adds and removes an object, runs hooks, and moves three Widgets from v1alpha1 to v1.
type upgrade struct {
	*harness.Case
	*proxy
	store   *testcluster.Cluster
	pods    bool
	widgets []harness.Object
}

func configMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {version: '{{ .Chart.Version }}'}}"
}

func newUpgrade(t *testing.T, store *testcluster.Cluster, pods bool) *upgrade {
	u := &upgrade{Case: harness.New(t), store: store, pods: pods}
	u.proxy = newProxy(u.Case)
	shared := chart.New("1.0.0").With("templates/settings.yaml", configMap("settings"))
	if pods {
		shared = shared.With("templates/deployment.yaml", deployment)
		u.Env["BELAY_PROFILE"] = u.Profile(jobHook)
	}
	old := shared.With("templates/old.yaml", configMap("old")).
		With("templates/crd.yaml", chart.CRD{Versions: []chart.Version{{Name: "v1alpha1"}}}.YAML())
	target := shared.At("1.1.0").With("templates/new.yaml", configMap("new")).With("templates/hook.yaml", chartHook).
		With("templates/crd.yaml", chart.CRD{Versions: []chart.Version{{Name: "v1alpha1"}, {Name: "v1", Storage: true}}}.YAML())
	u.Install(old)
	for i := range 3 {
		u.Create(fmt.Sprintf("{apiVersion: '${GROUP}/v1alpha1', kind: Widget, metadata: {name: w%d}, spec: {size: %d}}", i, i+1))
		u.widgets = append(u.widgets, u.Get(fmt.Sprintf("Widget.v1alpha1/w%d", i)))
	}
	u.Env = u.Env.With(harness.Env{"KUBECONFIG": u.kubeconfig, "BELAY_CHART": u.Folder(target), "BELAY_SOAK": "0s"})
	return u
}

func (u *upgrade) must(names ...string) {
	u.T.Helper()
	for _, name := range names {
		require.Zero(u.T, u.Step(name, nil).Exit, name)
	}
}

func (u *upgrade) history() string { return fmt.Sprint(u.History()) }

func (u *upgrade) assertNew() {
	u.T.Helper()
	assert.Equal(u.T, "[1.0.0 superseded 1.1.0 deployed]", u.history())
	u.assertVersion("1.1.0", "new", "old", "v1")
}

func (u *upgrade) assertOld() {
	u.T.Helper()
	assert.Contains(u.T, []string{
		"[1.0.0 deployed]",
		"[1.0.0 superseded 1.1.0 failed 1.0.0 deployed]",
		"[1.0.0 superseded 1.1.0 superseded 1.0.0 deployed]",
	}, u.history())
	u.assertVersion("1.0.0", "old", "new", "v1alpha1")
	assert.NoError(u.T, u.Has("CustomResourceDefinition/widgets.${GROUP}", "spec.versions.#.name", `["v1alpha1"]`))
}

func (u *upgrade) assertVersion(version, present, absent, storage string) {
	t := u.T
	t.Helper()
	u.AssertKept(u.widgets...)
	assert.NoError(t, u.Has("ConfigMap/settings", "data.version", version))
	assert.NoError(t, u.Has("ConfigMap/"+present, "data.version", version))
	assert.NoError(t, u.Gone("ConfigMap/"+absent))
	assert.NoError(t, u.Has("CustomResourceDefinition/widgets.${GROUP}", "status.storedVersions", `["`+storage+`"]`))
	assert.Equal(t, map[string]int{storage: len(u.widgets)}, u.store.StoredVersions(t, u.Group, "widgets"), "the versions in etcd")
	if u.pods {
		assert.NoError(t, u.Has("Deployment/widget", "spec.template.metadata.labels.version", version))
		assert.NoError(t, u.Eventually(u.RolledOut))
	}
	for _, hook := range []string{"/jobs", "/serviceaccounts"} {
		runs := slices.DeleteFunc(u.landed(), func(write string) bool { return !strings.HasPrefix(write, "POST") || !strings.HasSuffix(write, hook) })
		assert.LessOrEqual(t, len(runs), 1, "a hook ran twice")
		if version == "1.1.0" && (u.pods || hook != "/jobs") {
			assert.Len(t, runs, 1, "a hook did not run")
		}
	}
	assert.Empty(t, u.Kubectl("get", "secrets", "--namespace", "belay", "--output", "name", "--selector", "belay/reserved=true,belay/namespace=${NS}"),
		"the release is still reserved")
}
