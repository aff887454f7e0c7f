//go:build e2e

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/e2e/operator/sample"
	"belay/internal/rollout/launch"
)

func newCase(b *testing.B) *harness.Case {
	if os.Getenv("REGISTRY") == "" {
		b.Skip("this row needs pods: run it with make bench")
	}
	return harness.New(b)
}

func BenchmarkCrash(b *testing.B) {
	c := newCase(b)
	c.Install(harness.Operator("1.0.0"))
	c.AssertReconciles("1.0.0")
	broken := c.Folder(harness.Operator("1.1.0", "{flaw: crash}"))
	env := harness.Env{"BELAY_CHART": broken, "BELAY_PROFILE": c.Profile(sample.Profile), "BELAY_TIMEOUT": ""}
	var timings []timing
	for range *runs {
		c.NewRun()
		require.Zero(b, c.Advance(env, "detect", "plan", "backup", "crd-migrate").Exit)
		timings = append(timings, clock(b, func() {
			require.Equal(b, harness.ExitFailed, c.Step("apply", env).Exit)
			require.Equal(b, "rolled-back", c.Step("rollback", env).State)
		}))
		fmt.Println("    apply and rollback:", timings[len(timings)-1])
		c.AssertDeployed("1.0.0")
		c.AssertReconciles("1.0.0")
	}
	// Helm runs once, since its time is its timeout.
	helm := clock(b, func() {
		output, err := c.Command("helm4", "upgrade", c.Release, broken, "--rollback-on-failure").CombinedOutput()
		require.Error(b, err)
		require.Contains(b, string(output), "rolled back")
	})
	c.AssertDeployed("1.0.0")
	c.AssertReconciles("1.0.0")
	faster("A release that crashes, from apply until the old one is verified", summary(timings), "helm upgrade --rollback-on-failure", helm, 10)
}

func BenchmarkRollout(b *testing.B) {
	const operators, goal = 20, 15 * time.Second
	c := newCase(b)
	current := bare("1.0.0")
	reference, folder := c.Push(current), c.Folder(current)
	var names []string
	for i := range operators {
		name := fmt.Sprintf("%s-%d", c.Namespace, i)
		c.Helm("install", name, folder, "--disable-openapi-validation")
		keep(c, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s, namespace: %[2]s},
			data: {profile.yaml: "{release: %[1]s, namespace: ${NS}, chart: '%[3]s', plainHTTP: true}"}}`, name, engines.Namespace, reference))
		names = append(names, name)
	}
	for _, engine := range []engines.Engine{engines.Tekton, engines.Argo} {
		took := inTurn(func() timing {
			var run *engines.Run
			took := clock(b, func() {
				run = engines.Start(c, engine, "belay-rollout", engines.Params{"operator": strings.Join(names, ",")})
				require.Equal(b, "up-to-date", run.Wait().Results["state"])
			})
			require.Len(b, run.Pods(), 1)
			require.Equal(b, operators, strings.Count(run.Log(), " is up-to-date"))
			for _, kind := range []string{"pipelineruns", "workflows"} {
				children := c.Kubectl("get", kind, "--namespace", engines.Namespace, "--output=name", "--selector", launch.OperatorLabel+" in ("+strings.Join(names, ",")+")")
				require.Empty(b, children)
			}
			return took
		})[0]
		row{
			work: fmt.Sprintf("A rollout over %d operators with nothing to do, on %s", operators, engine.Name), belay: took.String(),
			result: "no stage pods", goal: "under " + goal.String(), met: took.took < goal,
		}.print()
	}
}

// keep applies a manifest for as long as the case lasts.
func keep(c *harness.Case, manifest string) {
	path := c.File("manifest.yaml", manifest)
	c.Kubectl("apply", "--server-side", "--filename", path, "--namespace", engines.Namespace)
	c.T.Cleanup(func() {
		output, err := exec.Command("kubectl", "delete", "--filename", path, "--namespace", engines.Namespace).CombinedOutput()
		require.NoError(c.T, err, "%s", output)
	})
}
