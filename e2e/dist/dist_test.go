//go:build e2e

// Package dist_test installs from a clone, makes a release there, and uses that as someone would who has only its folder.
//
// It replaces the installation that other packages' tests are using, which they cannot tell: the source is the same,
// images are pushed before they are named, and nothing is removed.
package dist_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/internal/settings"
)

const (
	checkout = "../.."
	version  = "v0.0.0-test"
)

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

// clone holds what a commit of the checkout would, and so none of the files that git ignores.
func clone(t *testing.T) string {
	origin, folder := t.TempDir(), filepath.Join(t.TempDir(), "belay")
	run(t, exec.Command("git", "init", "--bare", origin))
	for _, args := range [][]string{{"add", "--all"}, {"-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "--no-gpg-sign", "--message=test"}} {
		run(t, exec.Command("git", append([]string{"-C", checkout, "--git-dir", origin, "--work-tree=."}, args...)...))
	}
	run(t, exec.Command("git", "clone", "file://"+origin, folder))
	return folder
}

func TestRelease(t *testing.T) {
	host := os.Getenv("REGISTRY")
	require.NotEmpty(t, host, "this test needs REGISTRY and KUBECONFIG: run it with make e2e")
	r := release{folder: t.TempDir(), registry: host + "/released"}
	source, binaries := clone(t), "bin/linux-"+runtime.GOARCH
	inClone := []string{"-C", source, "VERSION=" + version}
	if !harness.Full() {
		// Another architecture, or other flags, would compile every dependency again.
		inClone = append(inClone, "ARCHES="+runtime.GOARCH, "RELEASE_FLAGS=")
	}
	run(t, exec.Command("make", slices.Concat(inClone, []string{"dist", "DIST=" + r.folder, "REGISTRY=" + r.registry})...))
	t.Run("binaries are small", func(t *testing.T) { assertSmall(t, filepath.Join(source, binaries)) })

	for _, engine := range []string{"tekton", "argo"} {
		run(t, exec.Command("make", slices.Concat(inClone, []string{"install", "ENGINE=" + engine, "REGISTRY=" + host + "/cloned", "PLAIN_HTTP=true", "BINARIES=" + binaries})...))
	}
	t.Run("the clone's installation upgrades", func(t *testing.T) {
		engines.Each(t, func(t *testing.T, engine engines.Engine) { r.upgrade(t, engine, host+"/cloned") })
	})
	require.NoError(t, os.RemoveAll(source))

	t.Run("the installer refuses", func(t *testing.T) { refusals(t, r) })
	// Argo's goes to a registry other than the one that the release was made for.
	registries := map[string]string{"tekton": r.registry, "argo": host + "/mirrored"}
	for engine, registry := range registries {
		run(t, r.installer(engine, registry+"/"))
	}
	t.Run("the Tasks carry the catalog's metadata", catalogMetadata)
	t.Run("the reader only reads", readerRights)
	t.Run("the release's installation upgrades", func(t *testing.T) {
		engines.Each(t, func(t *testing.T, engine engines.Engine) { r.upgrade(t, engine, registries[engine.Name]) })
	})
	t.Run("the bundle upgrades", func(t *testing.T) { upgradeFromBundle(t, r.registry+"/tekton-bundle:"+version) })
}

func assertSmall(t *testing.T, binaries string) {
	for _, step := range settings.Steps() {
		limit := int64(85e6)
		if step == settings.Backup || step == settings.CRDMigrate {
			limit = 30e6
		}
		binary, err := os.Stat(filepath.Join(binaries, step.Name))
		require.NoError(t, err)
		t.Logf("%s: %.1f MB", step.Name, float64(binary.Size())/1e6)
		assert.LessOrEqual(t, binary.Size(), limit, step.Name)
	}
}

// upgrade must run that registry's images, and the release's command must report on it.
func (r release) upgrade(t *testing.T, engine engines.Engine, registry string) {
	c, params := upgradable(t)
	started := engines.Start(c, engine, "belay-upgrade", params)
	require.True(t, started.Wait().Succeeded)
	c.AssertDeployed("1.1.0")
	assert.Contains(t, started.Pods()[0].Get("spec.containers.#.image").Raw, registry+"/apply@sha256:")

	command := filepath.Join(r.folder, "cli", "linux-"+runtime.GOARCH, "belay")
	assert.Equal(t, "belay "+version, run(t, exec.Command(command, "--version")))
	assert.Contains(t, run(t, exec.Command(command, "report", started.UID)), "1.1.0")
}

func catalogMetadata(t *testing.T) {
	listed := run(t, exec.Command("kubectl", "-n", engines.Namespace, "get", "tasks", "--selector=app.kubernetes.io/part-of=belay,app.kubernetes.io/version", "--output=json"))
	tasks := gjson.Get(listed, "items").Array()
	assert.Greater(t, len(tasks), len(settings.Steps()))
	for _, task := range tasks {
		assert.Equal(t, "linux/amd64,linux/arm64", task.Get(`metadata.annotations.tekton\.dev/platforms`).String())
	}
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
