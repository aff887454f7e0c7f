//go:build e2e

package checks

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/e2e/operator/sample"
)

// writeThroughTheWebhooks starts 20 writes a second, none of them retried. It uses the version that is not stored,
// so each passes the conversion webhook as well as the admission webhook.
func writeThroughTheWebhooks(c *harness.Case) (stop func()) {
	// Writes to one object would queue behind each other.
	const objects = 20
	for i := range objects {
		c.Create(fmt.Sprintf("{apiVersion: '${GROUP}/v1', kind: Widget, metadata: {name: busy-%d}, spec: {replicas: 1}}", i))
	}
	widgets := c.Client.Resource(schema.GroupVersionResource{Group: c.Group, Version: "v1alpha1", Resource: "widgets"}).Namespace(c.Namespace)
	ctx, cancel := context.WithCancel(c.T.Context())
	var writers sync.WaitGroup
	var mu sync.Mutex
	var failures []string
	sent := 0
	// The ceiling keeps a machine that cannot keep up from piling requests on the API server.
	underWay := make(chan struct{}, 2*objects)
	writers.Go(func() {
		for tick := time.Tick(50 * time.Millisecond); ctx.Err() == nil; sent++ {
			<-tick
			underWay <- struct{}{}
			name, patch := fmt.Sprintf("busy-%d", sent%objects), fmt.Appendf(nil, `{"metadata":{"annotations":{"write":"%d"}}}`, sent)
			writers.Go(func() {
				defer func() { <-underWay }()
				if _, err := widgets.Patch(context.Background(), name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
					mu.Lock()
					defer mu.Unlock()
					failures = append(failures, time.Now().Format(time.TimeOnly)+" "+err.Error())
				}
			})
		}
	})
	began := time.Now()
	return func() {
		cancel()
		writers.Wait()
		c.T.Logf("%d writes in %s", sent, time.Since(began).Round(time.Second))
		assert.Greater(c.T, sent, 20)
		assert.Empty(c.T, failures[:min(len(failures), 5)], "%d of %d writes failed", len(failures), sent)
	}
}

func TestNoRequestFailsDuringAGoodUpgrade(t *testing.T) {
	c := install(t, harness.Operator(installed))
	defer writeThroughTheWebhooks(c)()
	stage := c.Stage(upgrade(c, harness.Operator(target), sample.Profile))
	require.Equal(t, harness.ExitDone, stage.Exit, stage.String())
	assert.Equal(t, "service-verified", stage.State)
	assert.Empty(t, stage.Found("warn"))
	smoke := stepNamed(stage, "smoke-test").Log
	for _, evidence := range []string{"holds and renews Lease", "2 of the CRDs' 2 served versions list", "answers a dry-run write", "nothing restarted"} {
		assert.Contains(t, smoke, evidence)
	}
	assert.NoError(t, c.Gone("Widget/canary"))
}

func TestNoRequestFailsWhileAnUnreadyVersionIsRolledBack(t *testing.T) {
	c := install(t, harness.Operator(installed))
	defer writeThroughTheWebhooks(c)()
	env := upgrade(c, harness.Operator(target, "flaw: unready"), sample.Profile)
	require.Equal(t, harness.ExitDone, c.Advance(env, "detect", "plan", "backup", "crd-migrate").Exit)
	applied := c.Step("apply", env.With(harness.Env{"BELAY_TIMEOUT": "40s"}))
	require.Equal(t, harness.ExitFailed, applied.Exit)
	assert.Contains(t, applied.Log, "not converged after 40s")
	require.Equal(t, harness.ExitDone, c.Step("rollback", env).Exit)
	c.AssertDeployed(installed)
	assert.NoError(t, c.Gone("Widget/canary"))
}

func TestACertainFailureIsNamedWithItsEvidence(t *testing.T) {
	for name, tc := range map[string]struct{ values, cause, evidence string }{
		"crash":         {"flaw: crash", "keeps crashing", lastWords},
		"missing image": {"image: {tag: withdrawn}", "cannot pull image", "withdrawn"},
	} {
		t.Run(name, func(t *testing.T) {
			c := install(t, harness.Operator(installed))
			env := upgrade(c, harness.Operator(target, tc.values))
			stage := c.Stage(env)
			if stage.Exit == harness.ExitBlocked {
				stage = c.Stage(env.With(harness.Env{"BELAY_ACCEPT": stage.Accept()}))
			}
			requireRolledBack(c, stage)
			assert.Equal(t, "apply", stage.Step)
			assert.Contains(t, stage.Log, tc.cause)
			assert.Contains(t, stage.Log, tc.evidence)
		})
	}
}

func TestARollbackTakesTheLockFromTheFailedVersion(t *testing.T) {
	c := install(t, harness.Operator(installed, "flaw: ready-when-leader"))
	stage := c.Stage(upgrade(c, harness.Operator(target, "flaw: idle"), strings.Replace(sample.Profile, "    canary:", "    timeout: 30s\n    canary:", 1)))
	requireRolledBack(c, stage)
	assert.Contains(t, stage.Rollback.Log, "holds the leader Lease")
	c.AssertReconciles(installed)
}

func TestOtherWorkloadsComeBackFromABrokenPod(t *testing.T) {
	for _, kind := range []string{"StatefulSet", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			running := func(version, arg string) chart.Chart {
				return chart.New(version).With("templates/db.yaml", `{apiVersion: apps/v1, kind: `+kind+`, metadata: {name: db}, spec: {minReadySeconds: 10, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "${IMAGE}:operand", args: [--operand, `+arg+`]}]}}}}`)
			}
			c := install(t, running(installed, "--version=a"))
			assertRuns := func(arg string) {
				pods, err := c.List("Pod", "app=db")
				require.NoError(t, err)
				require.NotEmpty(t, pods)
				for _, pod := range pods {
					assert.Equal(t, arg, pod.Field("spec.containers.0.args.1"))
					assert.Equal(t, "True", pod.Field(harness.ReadyStatus))
				}
			}
			broken := c.Stage(upgrade(c, running(target, "--flaw=crash")))
			requireRolledBack(c, broken)
			assert.Contains(t, broken.Log, "keeps crashing")
			assertRuns("--version=a")

			good := c.Stage(upgrade(c, running("1.1.1", "--version=b")))
			require.Equal(t, harness.ExitDone, good.Exit, good.String())
			assertRuns("--version=b")
		})
	}
}

func TestTheProfileClosesAWebhookGap(t *testing.T) {
	const recreate = "strategy: {type: Recreate}"
	c := install(t, harness.Operator(installed, recreate))
	planned := c.Advance(upgrade(c, harness.Operator(target, recreate)).With(harness.Env{"BELAY_PLAN_ONLY": "true"}), "detect", "plan")
	assert.Contains(t, planned.Stdout, "webhook-gap")

	stage := c.Stage(upgrade(c, harness.Operator(target, recreate), "rollingUpdate: {maxSurge: 1, maxUnavailable: 0, minReady: 1}"))
	require.Equal(t, harness.ExitDone, stage.Exit, stage.String())
	assert.Empty(t, stage.Found("warn"))
	assert.Equal(t, "converged", stage.State)
}
