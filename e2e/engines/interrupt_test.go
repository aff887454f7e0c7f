//go:build e2e

package engines

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
)

// share of the interruptions that a run without BELAY_E2E_FULL tries.
const share = 0.3

// startStuck starts an upgrade to a version that never turns ready, and returns once apply is waiting for it.
func startStuck(t *testing.T, engine Engine, flags ...string) (installed, *Run) {
	t.Helper()
	o := install(t, harness.Operator("1.1.0", "{flaw: unready}"))
	run := Start(o.Case, engine, "belay-upgrade", o.upgrade, flags...)
	o.awaitTemplate("1.1.0")
	return o, run
}

func (o installed) awaitTemplate(version string) {
	o.T.Helper()
	o.Await(func() error {
		return o.Has("Deployment/widget", "spec.template.spec.containers.0.image", "${IMAGE}:"+version)
	})
}

func control(args ...string) func(*Run) { return func(r *Run) { r.Control(args...) } }

// deleteNewestPod gives the pod no time to tidy up, and returns once it is gone.
func deleteNewestPod(r *Run) {
	pods := r.Pods()
	command(r.c, "kubectl", "delete", "pod", pods[len(pods)-1].Get("metadata.name").String(), "--now", "--timeout="+harness.Patience.String())
}

// timeouts are those of the manual.
var timeouts = []string{"--pipeline-timeout=8h", "--tasks-timeout=6h"}

// age moves the run's start back until the engine ends the stage. A short timeout could pass before the stage has written anything.
func age(by time.Duration) func(*Run) {
	return func(r *Run) {
		field, flag := "startTime", "--subresource=status"
		if r.engine.Name == Argo.Name {
			field, flag = "startedAt", "--subresource="
		}
		patch := fmt.Sprintf(`--patch={"status": {%q: %q}}`, field, time.Now().Add(-by).Format(time.RFC3339))
		stage := r.Pods()[0].Get("metadata.name").String()
		// An engine may write over the patch with the status that it read before.
		r.c.Await(func() error {
			command(r.c, "kubectl", "patch", r.engine.kind, r.Name, "--type=merge", flag, patch)
			if command(r.c, "kubectl", "get", "pod", stage, "--ignore-not-found", "--output=jsonpath={.status.phase}") == "Running" {
				return errors.New("the stage still runs")
			}
			return nil
		})
	}
}

func TestAnInterruptedRunRollsBack(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		name      string
		engine    Engine
		flags     []string
		interrupt func(*Run)
		// reason tells the interruption from apply giving up by itself.
		reason string
	}{
		{"tekton/cancel and run finally", Tekton, nil, control("pipelinerun", "cancel", "--grace=CancelledRunFinally"), "Cancelled"},
		{"tekton/tasks timeout", Tekton, timeouts, age(6 * time.Hour), ""},
		{"tekton/deleted pod", Tekton, nil, deleteNewestPod, "Failed"},
		{"argo/stop", Argo, nil, control("stop"), "Stop"},
		{"argo/deleted pod", Argo, nil, deleteNewestPod, ""},
	} {
		t.Run(row.name, func(t *testing.T) {
			harness.Sample(t, share)
			t.Parallel()
			o, run := startStuck(t, row.engine, row.flags...)
			row.interrupt(run)
			assertRolledBack(t, o, run, row.reason)
		})
	}
}

func assertRolledBack(t *testing.T, o installed, run *Run, reason string) {
	t.Helper()
	outcome := run.Wait()
	assert.False(t, outcome.Succeeded)
	assert.Contains(t, outcome.Reason, reason)
	assert.Contains(t, run.Log(), "rolled-back")
	o.assertRuns("1.0.0")
}

// Argo spares an exit handler from the deadline only if that template has no retry of its own.
func TestAnArgoDeadlineRollsBack(t *testing.T) {
	t.Parallel()
	o := install(t, harness.Operator("1.1.0", "{flaw: unready}"))
	run := startWithDeadline(o.Case, "belay-upgrade", o.upgrade, time.Hour)
	o.awaitTemplate("1.1.0")
	age(time.Hour)(run)
	assertRolledBack(t, o, run, "")
}

func TestARollbackOutlivesItsPod(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, engine Engine) {
		harness.Sample(t, share)
		o := install(t, harness.Operator("1.1.0", "{flaw: unready}"))
		held := o.addGate("")
		run := Start(o.Case, engine, "belay-upgrade", o.upgrade)
		o.awaitTemplate("1.1.0")
		held.Store(true)
		deleteNewestPod(run)
		o.awaitTemplate("1.0.0")
		deleteNewestPod(run)
		held.Store(false)
		assertRolledBack(t, o, run, "")
	})
}

func TestWhereNoHandlerRunsTheRunIsSettledLater(t *testing.T) {
	t.Parallel()
	byHand := func(t *testing.T, o installed, run *Run) {
		require.True(t, Start(o.Case, run.engine, "belay-rollback", o.release.With(Params{"undo": run.UID})).Wait().Succeeded)
		o.assertRuns("1.0.0")
	}
	// The pipelines wait five minutes for an idle run, and only the binaries can be told otherwise.
	byTheNextRun := func(t *testing.T, o installed, _ *Run) {
		stage := o.Stage(harness.Env{"BELAY_CHART": o.Push(harness.Operator("1.1.1")), "BELAY_SETTLE_AFTER": "1s"})
		require.Equal(t, harness.ExitDone, stage.Exit, stage)
		o.assertRuns("1.1.1")
	}
	for _, row := range []struct {
		name      string
		engine    Engine
		flags     []string
		interrupt func(*Run)
		settle    func(*testing.T, installed, *Run)
	}{
		{"tekton/cancel", Tekton, nil, control("pipelinerun", "cancel"), byHand},
		{"tekton/pipeline timeout", Tekton, timeouts, age(8 * time.Hour), byTheNextRun},
		{"argo/terminate", Argo, nil, control("terminate"), byHand},
		{"argo/terminate and run again", Argo, nil, control("terminate"), byTheNextRun},
	} {
		t.Run(row.name, func(t *testing.T) {
			harness.Sample(t, share)
			t.Parallel()
			o, run := startStuck(t, row.engine, row.flags...)
			row.interrupt(run)
			require.False(t, run.Wait().Succeeded)
			require.NoError(t, errors.Join(o.Kept(o.widget), o.Has("Deployment/widget", "spec.template.spec.containers.0.image", "${IMAGE}:1.1.0")))
			row.settle(t, o, run)
		})
	}
}

func TestTektonsGracefulStopLetsTheStageFinish(t *testing.T) {
	harness.Sample(t, share)
	t.Parallel()
	o := install(t, harness.Operator("1.1.0"))
	held := o.addGate("skipBaseline: true")
	held.Store(true)
	run := Start(o.Case, Tekton, "belay-upgrade", o.upgrade)
	o.awaitTemplate("1.1.0")
	run.Control("pipelinerun", "cancel", "--grace=StoppedRunFinally")
	held.Store(false)
	run.Wait()
	assertPods(t, run, "belay", 1)
	o.assertRuns("1.1.0")
}

// startWithDeadline submits a file, since Argo's command line has no flag for the deadline.
func startWithDeadline(c *harness.Case, pipeline string, params Params, deadline time.Duration) *Run {
	c.T.Helper()
	workflow := c.File("workflow.yaml", fmt.Sprintf(
		"apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {generateName: %[1]s-}\nspec: {workflowTemplateRef: {name: %[1]s}, activeDeadlineSeconds: %[2]d}\n",
		pipeline, int(deadline.Seconds())))
	fromFile := Argo
	fromFile.start = func(string) []string { return []string{"submit", workflow, "--output=json"} }
	return Start(c, fromFile, pipeline, params)
}
