//go:build e2e

package engines

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

const (
	oldTriggers, newTriggers = "v0.36.0", "v0.37.0"
	triggersNamespace        = "tekton-pipelines"
)

// The listener's interceptor and its pending PipelineRun make an event pass through every program of Triggers.
const listenerManifests = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: listener}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: listener}
subjects: [{kind: ServiceAccount, name: listener}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tekton-triggers-eventlistener-roles}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: '${NS}'}
subjects: [{kind: ServiceAccount, name: listener, namespace: '${NS}'}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tekton-triggers-eventlistener-clusterroles}
---
apiVersion: triggers.tekton.dev/v1beta1
kind: TriggerTemplate
metadata: {name: run}
spec:
  params: [{name: name}]
  resourcetemplates:
    - apiVersion: tekton.dev/v1
      kind: PipelineRun
      metadata: {name: $(tt.params.name)}
      spec: {status: PipelineRunPending, pipelineRef: {name: none}}
---
apiVersion: triggers.tekton.dev/v1beta1
kind: EventListener
metadata: {name: live}
spec:
  serviceAccountName: listener
  triggers:
    - interceptors: [{ref: {name: cel}, params: [{name: filter, value: has(body.name)}]}]
      bindings: [{name: name, value: $(body.name)}]
      template: {ref: run}
`

const listenerCanary = `
checks:
  - name: starts-listeners
    canary:
      object:
        apiVersion: triggers.tekton.dev/v1beta1
        kind: EventListener
        metadata: {name: canary, namespace: '${NS}'}
        spec: {serviceAccountName: listener, triggers: [{template: {ref: run}}]}
      until: "self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"
`

// packaging installs the old manifests as a user would, and returns the parameters that lead to the new ones.
type packaging func(c *harness.Case, old, next string) Params

func TestTektonTriggersUpgrade(t *testing.T) {
	t.Parallel()
	t.Run("chart", func(t *testing.T) { upgradeTriggers(t, Tekton, asChart) })
	t.Run("manifests", func(t *testing.T) { upgradeTriggers(t, Argo, asManifests) })
}

func upgradeTriggers(t *testing.T, engine Engine, install packaging) {
	lockTriggers(t)
	old, next := sandbox(t, "triggers-release", oldTriggers), sandbox(t, "triggers-release", newTriggers)
	c := harness.New(t)
	// The case's name in the release's lets the harness find Belay's records afterwards.
	c.Release = "triggers-" + c.Namespace
	makeRoom(c, next)

	params := install(c, old, next)
	// Until the webhook has filled in its rules, a listener would be stored without the defaults that it needs.
	c.Kubectl("wait", "--for=jsonpath={.webhooks[0].rules}", "mutatingwebhookconfiguration/webhook.triggers.tekton.dev", "--timeout="+harness.Patience.String())
	applyOnceServed(c, listenerManifests)
	before := awaitListener(c, oldTriggers, "before")

	outcome := Start(c, engine, "belay-upgrade", params.With(Params{
		"release": c.Release, "namespace": triggersNamespace, "operator": PutProfile(c, listenerCanary),
		"plain-http": "true", "soak": "5s", "timeout": harness.Patience.String(),
	})).Wait()
	require.True(t, outcome.Succeeded)
	assert.Equal(t, "service-verified", outcome.Results["state"])
	assert.Equal(t, "0.37.0", outcome.Results["version"])

	for deployment, program := range map[string]string{"controller": "controller", "webhook": "webhook", "core-interceptors": "interceptors"} {
		ref := "Deployment/" + triggersNamespace + "/tekton-triggers-" + deployment
		assert.NoError(t, c.Has(ref, "spec.template.spec.containers.0.image", "${REGISTRY}/triggers/"+program+":"+newTriggers))
	}
	assert.Equal(t, before, awaitListener(c, newTriggers, "after"), "the EventListener's UID and spec")
}

func asChart(c *harness.Case, old, next string) Params {
	c.Helm("install", c.Release, c.Folder(wrap(oldTriggers, old)), "--namespace", triggersNamespace, "--disable-openapi-validation")
	return Params{"chart": c.Push(wrap(newTriggers, next))}
}

// wrap puts the CRDs into crds/, since the other manifests hold objects of their kinds.
func wrap(version, manifests string) chart.Chart {
	var crds, rest []string
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "\nkind: CustomResourceDefinition\n") {
			crds = append(crds, document)
		} else {
			rest = append(rest, document)
		}
	}
	wrapped := chart.New(strings.TrimPrefix(version, "v")).With("crds/crds.yaml", crds...).With("templates/release.yaml", rest...)
	wrapped.Name, wrapped.AppVersion = "tekton-triggers", version
	return wrapped
}

func asManifests(c *harness.Case, old, next string) Params {
	files := fstest.MapFS{oldTriggers + "/release.yaml": {Data: []byte(old)}, newTriggers + "/release.yaml": {Data: []byte(next)}}
	address := servePods(c, http.FileServerFS(files))
	applyOnceServed(c, old, "--namespace", triggersNamespace)
	return Params{"manifests": address + "/{version}/release.yaml", "version": newTriggers}
}

// makeRoom removes the sandbox's own Triggers now, and the test's afterwards.
func makeRoom(c *harness.Case, manifests string) {
	images := c.Kubectl("get", "pods", "--all-namespaces", "--selector=app=tekton-triggers-controller", "--output=jsonpath={.items[*].spec.containers[0].image}")
	if images != "" && !strings.HasPrefix(images, c.Registry+"/triggers/") {
		c.T.Skip("this cluster has a Tekton Triggers of its own, which the test would replace")
	}
	// The interceptors go with their CRD, and kubectl cannot name them once that is gone.
	path := c.File("release.yaml", manifests[:strings.Index(manifests, "apiVersion: triggers.tekton.dev/")])
	uninstall := func() {
		for _, args := range [][]string{
			{"--filename", path, "--cascade=foreground"},
			{"secrets", "--selector=owner=helm,name=" + c.Release},
		} {
			output, err := exec.Command("kubectl", append([]string{"delete", "--ignore-not-found", "--namespace", triggersNamespace}, args...)...).CombinedOutput()
			assert.NoError(c.T, err, "%s", output)
		}
	}
	uninstall()
	c.T.Cleanup(uninstall)
}

// applyOnceServed waits for new CRDs and webhooks.
func applyOnceServed(c *harness.Case, manifests string, flags ...string) {
	c.T.Helper()
	args := append([]string{"apply", "--filename", c.File("manifests.yaml", manifests)}, flags...)
	c.Await(func() error { return try(c, args...) })
}

// awaitListener waits until the listener runs that version and turns an event into a PipelineRun. It returns its UID and spec.
func awaitListener(c *harness.Case, version, event string) string {
	c.T.Helper()
	body := c.File("event.json", fmt.Sprintf(`{"name": %q}`, event))
	c.Await(func() error {
		return errors.Join(c.Has("Deployment/el-live", "spec.template.spec.containers.0.image", "${REGISTRY}/triggers/eventlistenersink:"+version), c.RolledOut())
	})
	c.Await(func() error {
		return errors.Join(try(c, "create", "--raw", "/api/v1/namespaces/${NS}/services/el-live:8080/proxy/", "--filename", body), try(c, "get", "pipelinerun", event))
	})
	return c.Kubectl("get", "eventlistener", "live", "--output=jsonpath={.metadata.uid} {.spec}")
}

func try(c *harness.Case, args ...string) error {
	if output, err := c.Command("kubectl", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl %s: %w: %s", args[0], err, output)
	}
	return nil
}
