//go:build e2e

package faults

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/internal/testcluster"
)

// stallApply runs the stage until its write of the settings has landed, and keeps the reply until release is called.
func (u *upgrade) stallApply() (applying *harness.Process, release func()) {
	u.must(steps[:4]...)
	landed, released := make(chan struct{}), make(chan struct{})
	var once sync.Once
	u.set(func(w http.ResponseWriter, r *http.Request, forward func(http.ResponseWriter)) {
		hold := false
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/settings") {
			once.Do(func() { hold = true })
		}
		if !hold {
			forward(w)
			return
		}
		forward(httptest.NewRecorder())
		close(landed)
		<-released
		panic(http.ErrAbortHandler)
	})
	release = sync.OnceFunc(func() { close(released) })
	u.T.Cleanup(release)
	applying = u.Start("apply", nil)
	<-landed
	return applying, release
}

func TestTwoRunsAtOnceMakeOneUpgrade(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, testcluster.Shared(t), false)
	var states [2]string
	var runs sync.WaitGroup
	for i, run := range []string{"first-", "second-"} {
		runs.Go(func() {
			stage := u.Advance(harness.Env{"BELAY_RUN": run + u.Namespace}, steps...)
			assert.Zero(t, stage.Exit)
			states[i] = stage.State
		})
	}
	runs.Wait()
	assert.ElementsMatch(t, []string{"converged", "up-to-date"}, states[:])
	u.assertNew()
}

func TestALiveRunIsLeftAlone(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, testcluster.Shared(t), false)
	applying, release := u.stallApply()

	for step, env := range map[string]harness.Env{"detect": {"BELAY_RUN": "rival-" + u.Namespace, "BELAY_SETTLE_AFTER": "0s"}, "rollback": {}} {
		assert.Equal(t, 3, u.Step(step, env.With(harness.Env{"BELAY_TIMEOUT": "3s"})).Exit, "%s must wait for the Lease", step)
	}
	assert.Equal(t, "[1.0.0 deployed 1.1.0 pending-upgrade]", u.history())
	release()
	require.Zero(t, applying.Wait().Exit)
	u.must(steps[5:]...)
	u.assertNew()
}

func TestTheNextRunSettlesADeadOne(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, testcluster.Shared(t), false)
	applying, release := u.stallApply()
	applying.Kill()
	release()
	dead := u.Env["BELAY_RUN"]

	u.NewRun()
	assert.Equal(t, 3, u.Step("detect", harness.Env{"BELAY_TIMEOUT": "2s"}).Exit, "the dead run has not been idle for long enough")
	u.Env["BELAY_SETTLE_AFTER"] = "1s"
	u.must(steps...)
	assert.Equal(t, "[1.0.0 superseded 1.1.0 failed 1.0.0 superseded 1.1.0 deployed]", u.history())
	u.AssertKept(u.widgets...)
	assert.Equal(t, 1, u.Step("apply", harness.Env{"BELAY_RUN": dead}).Exit, "a settled run does not go on")
}

func TestTheNextRunFinishesOneThatHadConverged(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, testcluster.Shared(t), false)
	u.must(steps[:5]...)
	u.NewRun()
	assert.Equal(t, "up-to-date", u.Step("detect", harness.Env{"BELAY_SETTLE_AFTER": "0s"}).State)
	u.assertNew()
}

func TestARunThatLostItsLeaseStopsWriting(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, testcluster.Shared(t), false)
	applying, _ := u.stallApply()
	leases := u.Kubectl("get", "leases", "--namespace", "belay", "--no-headers", "--output", "custom-columns=:.metadata.name,:.spec.holderIdentity")
	for line := range strings.Lines(leases) {
		if strings.Contains(line, u.Env["BELAY_RUN"]) {
			u.Kubectl("patch", "lease", strings.Fields(line)[0], "--namespace", "belay", "--patch", `{"spec": {"holderIdentity": "another"}}`)
		}
	}
	before := len(u.landed())
	result := applying.Wait()
	assert.NotZero(t, result.Exit)
	assert.Contains(t, result.Log, "lost its Lease")
	assert.Empty(t, u.landed()[before:])
}
