//go:build e2e

package rollout

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/e2e/engines"
	"belay/e2e/harness"
)

// stalled starts a rollout, and returns once its stage is waiting for the new version to start.
func stalled(w *world) (string, *running) {
	w.staging.install("app", light("app", "1.0.0"))
	w.Push(light("app", "1.1.0", "{health: starting}"))
	app := w.describe("app", fmt.Sprintf("environments: [{name: staging, soak: 0s, checks: %s}]", w.check("staging", "app", "10m")))
	rollout := w.start(engines.Params{"operator": app})
	w.Await(func() error { return w.Has("ConfigMap/app", "data.version", "1.1.0") })
	return app, rollout
}

func TestAStageOutlivesTheRolloutsPod(t *testing.T) {
	onEngines(t, share, func(t *testing.T, w *world) {
		app, rollout := stalled(w)
		rollout.kill()
		w.recovered.Store(true)
		rollout.expect("service-verified")
		assert.Equal(t, upgraded, w.staging.versions("app"))
		children := w.children(app)
		assert.Len(t, children, 2, "one plan and one stage")
		for _, child := range children {
			assert.Equal(t, rollout.run.UID, child.Get("metadata.ownerReferences.0.uid").String())
		}
	})
}

func TestStoppingARolloutRollsItsStageBack(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		name    string
		driver  driver
		command []string
	}{
		{"tekton/cancel", tekton, []string{"pipelinerun", "cancel"}},
		{"tekton/graceful stop", tekton, []string{"pipelinerun", "cancel", "--grace=StoppedRunFinally"}},
		{"tekton/delete", tekton, []string{"pipelinerun", "delete", "--force"}},
		{"argo/stop", argo, []string{"stop"}},
		{"argo/terminate", argo, []string{"terminate"}},
		{"argo/delete", argo, []string{"delete"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			harness.Sample(t, share)
			t.Parallel()
			w := newWorld(t, row.driver)
			app, rollout := stalled(w)
			w.removeLater(row.driver.kind, "--selector=belay/operator="+app)
			rollout.run.Control(row.command...)
			w.Await(func() error {
				if state := w.staging.stages()[0].Get("state").String(); state != "rolled-back" {
					return errors.New("the stage is " + state)
				}
				return nil
			})
			assert.NoError(t, w.Has("ConfigMap/app", "data.version", "1.0.0"))
		})
	}
}

func TestStoppingARolloutClosesItsRequest(t *testing.T) {
	onEngines(t, share, func(t *testing.T, w *world) {
		w.offer("app", "1.1.0")
		app := w.describe("app", "environments: [{name: staging, approval: always}]")
		rollout := w.start(engines.Params{"operator": app})
		w.awaitRequest(app)
		rollout.run.Control(map[string][]string{tekton.name: {"pipelinerun", "cancel"}, argo.name: {"stop"}}[w.driver.name]...)
		assert.False(t, rollout.wait().succeeded)
		w.Await(func() error {
			selector := "belay/approval,belay/operator=" + app
			if len(w.list("configmap", selector))+len(w.list(argo.kind, selector+",workflows.argoproj.io/completed!=true")) > 0 {
				return errors.New("the request is still open")
			}
			return nil
		})
		assert.Equal(t, untouched, w.staging.versions("app"))
	})
}

func TestAScheduleDoesNotQueueBehindAnotherRollout(t *testing.T) {
	w := alone(t)
	app, rollout := stalled(w)
	assert.Contains(t, w.tick(app, "held").log, "another rollout is carrying it")

	t.Log("Nor does a dependant rest on a version that is still being verified.")
	w.offer("user", "1.1.0")
	assert.Contains(t, w.roll(w.describe("user", needs(app, "version: '>=1.1'")), "blocked").log, "/app has 1.0.0")
	w.recovered.Store(true)
	rollout.expect("service-verified")

	t.Log("The same ID again gives the same answer, and repeats nothing.")
	assert.Equal(t, "service-verified", w.Step("rollout", rollout.env).State)
	assert.Len(t, w.staging.stages(), 1)
}
