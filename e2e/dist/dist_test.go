//go:build e2e

// Package dist_test makes a release, and uses it as someone would who has only that folder.
package dist_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/internal/settings"
)

const checkout = "../.."

type release struct{ folder, registry string }

func run(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var log strings.Builder
	command.Stderr = &log
	output, err := command.Output()
	require.NoError(t, err, "%s\n%s", command, &log)
	return strings.TrimSpace(string(output))
}

func (r release) installer(engine, registry string, environment ...string) *exec.Cmd {
	command := exec.Command("./install.sh")
	command.Dir = r.folder
	command.Env = append(append(os.Environ(), "ENGINE="+engine, "REGISTRY="+registry, "PLAIN_HTTP=true"), environment...)
	return command
}

func TestRelease(t *testing.T) {
	require.NotEmpty(t, os.Getenv("REGISTRY"), "this test needs REGISTRY and KUBECONFIG: run it with make e2e")
	r := release{folder: t.TempDir(), registry: os.Getenv("REGISTRY") + "/released"}
	// Another architecture, or other flags, would compile every dependency again.
	run(t, exec.Command("make", "-C", checkout, "dist", "DIST="+r.folder, "REGISTRY="+r.registry, "VERSION=v0.0.0-test", "ARCHES="+runtime.GOARCH, "RELEASE_FLAGS="))

	t.Run("binaries are small", func(t *testing.T) {
		for _, step := range settings.Steps() {
			limit := int64(85e6)
			if step == settings.Backup || step == settings.CRDMigrate {
				limit = 30e6
			}
			binary, err := os.Stat(filepath.Join(checkout, "bin", "linux-"+runtime.GOARCH, step.Name))
			require.NoError(t, err)
			t.Logf("%s: %.1f MB", step.Name, float64(binary.Size())/1e6)
			assert.LessOrEqual(t, binary.Size(), limit, step.Name)
		}
	})
	t.Run("the installer refuses", func(t *testing.T) { refusals(t, r) })

	// Argo's goes to a registry other than the one that the release was made for.
	mirror := os.Getenv("REGISTRY") + "/mirrored"
	run(t, r.installer("tekton", r.registry))
	run(t, r.installer("argo", mirror+"/"))
	image := run(t, exec.Command("kubectl", "-n", engines.Namespace, "get", "workflowtemplate/belay-step-apply", "-o=jsonpath={.spec.templates[0].container.image}"))
	assert.Contains(t, image, mirror+"/apply@sha256:")

	t.Run("the reader only reads", readerRights)
	t.Run("the installation upgrades", func(t *testing.T) {
		engines.Each(t, func(t *testing.T, engine engines.Engine) {
			c, params := upgradable(t)
			require.True(t, engines.Start(c, engine, "belay-upgrade", params).Wait().Succeeded)
			c.AssertDeployed("1.1.0")
		})
	})
	t.Run("the bundle upgrades", func(t *testing.T) { upgradeFromBundle(t, r.registry+"/tekton-bundle:v0.0.0-test") })
}

func refusals(t *testing.T, r release) {
	refuses := func(message string, command *exec.Cmd) {
		output, err := command.CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(output), message)
	}
	refuses("set ENGINE", r.installer("jenkins", r.registry))
	refuses("set REGISTRY", r.installer("argo", "http://"+r.registry))
	// With an empty home there is no cluster to reach, even if the guard were broken.
	refuses("name the cluster", r.installer("argo", r.registry, "KUBECONFIG=", "CONTEXT=", "HOME="+t.TempDir()))
	refuses("Name the cluster", exec.Command("make", "-C", checkout, "--dry-run", "install", "REGISTRY="+r.registry, "KUBECONFIG=", "CONTEXT="))

	path := filepath.Join(r.folder, "belay-argo.yaml")
	intact, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, intact[:len(intact)/2], 0o644))
	refuses("the release is damaged", r.installer("argo", r.registry))
	require.NoError(t, os.WriteFile(path, intact, 0o644))
}

func readerRights(t *testing.T) {
	for question, want := range map[string]string{
		"get secrets -n default":                        "yes",
		"list customresourcedefinitions":                "yes",
		"list pipelines.tekton.dev -A":                  "yes",
		"create secrets -n belay-readonly":              "yes",
		"create secrets -n belay":                       "no",
		"update leases -n belay":                        "no",
		"create pods -n belay-readonly":                 "no",
		"create pipelineruns.tekton.dev -n belay":       "no",
		"patch deployments -n default":                  "no",
		"patch customresourcedefinitions":               "no",
		"get pods --subresource=exec -n default":        "no",
		"get nodes --subresource=proxy":                 "no",
		"create serviceaccounts --subresource=token -A": "no",
	} {
		// It exits with 1 for no.
		answer, _ := exec.Command("kubectl", strings.Fields("auth can-i --as=system:serviceaccount:belay:belay-reader "+question)...).Output()
		assert.Equal(t, want, strings.TrimSpace(string(answer)), question)
	}
}

func upgradable(t *testing.T) (*harness.Case, engines.Params) {
	c := harness.New(t)
	c.Install(harness.Operator("1.0.0"))
	return c, engines.Params{
		"release": c.Release, "namespace": c.Namespace, "chart": c.Push(harness.Operator("1.1.0")),
		"plain-http": "true", "soak": "2s", "timeout": harness.Patience.String(),
	}
}

// upgradeFromBundle runs in a namespace without Belay's Tasks, so that the bundle must hold all that it needs.
func upgradeFromBundle(t *testing.T, bundle string) {
	run(t, exec.Command(filepath.Join(checkout, "hack", "sandbox.sh"), "install", "resolvers"))
	c, params := upgradable(t)
	c.Kubectl("create", "serviceaccount", "belay")
	c.Kubectl("create", "clusterrolebinding", c.Namespace, "--clusterrole=belay", "--serviceaccount=${NS}:belay")
	var given []string
	for name, value := range params {
		given = append(given, "{name: "+name+", value: '"+value+"'}")
	}
	c.Kubectl("create", "-f", c.File("run.yaml", `
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: from-bundle}
spec:
  pipelineRef:
    resolver: bundles
    params: [{name: bundle, value: '`+bundle+`'}, {name: kind, value: pipeline}, {name: name, value: belay-upgrade}]
  taskRunTemplate: {serviceAccountName: belay}
  params: [`+strings.Join(given, ", ")+`]`))

	finished := c.Kubectl("wait", "pipelinerun/from-bundle", "--for=jsonpath={.status.completionTime}", "--timeout=12m", "--output=json")
	require.Equal(t, "True", gjson.Get(finished, "status.conditions.0.status").String(), gjson.Get(finished, "status.conditions.0.message").String())
	c.AssertDeployed("1.1.0")
}
