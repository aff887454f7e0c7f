//go:build e2e

package rollout

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/engines"
	"belay/e2e/harness"
)

var upgraded = []string{"1.0.0", "1.1.0"}

// risky offers a version that is routine in staging, and in production overwrites a hand edit.
func risky(w *world, production ...string) string {
	w.installBoth(light("app", "1.0.0"))
	w.Kubectl("--kubeconfig", w.production.kubeconfig, "patch", "configmap/app", `--patch={"data": {"version": "by-hand"}}`)
	w.Push(light("app", "1.1.0"))
	return w.describe("app", w.environments("app", production...))
}

// undo takes a release's last upgrade back in staging.
func (w *world) undo(release string) {
	w.T.Helper()
	env := harness.Env{"BELAY_RUN": w.Namespace + "-undo", "BELAY_RELEASE": release, "BELAY_UNDO": "last", "BELAY_HOME_NAMESPACE": w.home}
	require.Equal(w.T, "rolled-back", w.Step("rollback", env).State)
}

// chat serves a webhook. It returns the profile's line for it, and a way to read the notifications of one event.
func (w *world) chat() (string, func(event string) []gjson.Result) {
	var lock sync.Mutex
	received := map[string][]gjson.Result{}
	address := serve(w.T, func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		message := gjson.ParseBytes(body)
		event := message.Get("event").String()
		lock.Lock()
		defer lock.Unlock()
		received[event] = append(received[event], message)
	})
	secret := w.Namespace + "-chat"
	w.put("Secret", secret, "url", address)
	return "notify: {secret: " + secret + "}", func(event string) []gjson.Result {
		lock.Lock()
		defer lock.Unlock()
		return received[event]
	}
}

func TestARiskyReleaseWaitsForApproval(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		app := risky(w)
		notify, notifications := w.chat()
		w.describe("app", w.environments("app"), notify)
		rollout := w.start(engines.Params{"operator": app})
		request := w.awaitRequest(app)
		require.Len(t, notifications("awaiting-approval"), 1)
		told := notifications("awaiting-approval")[0]
		assert.JSONEq(t, fmt.Sprintf(`[%q, "production", "1.0.0", "1.1.0"]`, app), told.Get("[operator,environment,from,to]").Raw)
		assert.Contains(t, told.Get("text").String(), "its plan here is risky. The request is "+request.name)
		plan := w.production.records()[0]
		assert.Equal(t, w.staging.stages()[0].Get("target.digest").String()+"/"+plan.Get("fingerprint").String(), request.token)
		assert.Contains(t, request.text, "edit-overwritten")

		t.Log("The wait outlives the rollout's own process.")
		rollout.kill()
		if w.driver.name != argo.name {
			request.answer("yes")
		}
		time.Sleep(2 * time.Second)
		w.assertVersions("app", upgraded, untouched)

		request.answer(request.token)
		rollout.expect("service-verified")
		w.assertVersions("app", upgraded, upgraded)
		assert.Len(t, w.production.records(), 2, "one plan and one stage")
		assert.Len(t, notifications("awaiting-approval"), 1, "the second process does not tell it again")
		assert.Empty(t, w.list("configmap", "belay/approval,belay/operator="+app))
	})
}

func TestARefusalStandsUntilAPersonAsksAgain(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		app := risky(w)
		rollout := w.start(engines.Params{"operator": app})
		w.awaitRequest(app).answer("no")
		assert.Contains(t, rollout.expect("blocked").log, "1.1.0 is refused")
		assert.Contains(t, w.tick(app, "held").log, "1.1.0 was not approved")
		w.assertVersions("app", upgraded, untouched)
	})
}

func TestARequestExpiresAsARefusal(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		timeout := "5s"
		if w.driver.name == argo.name {
			timeout = "45s" // The form must have been made by then, on a busy machine too.
		}
		app := risky(w, "approvalTimeout: "+timeout)
		assert.Contains(t, w.roll(app, "blocked").log, "1.1.0 is refused: nobody answered")
		w.assertVersions("app", upgraded, untouched)
		assert.Empty(t, w.list("configmap", "belay/approval,belay/operator="+app))
		if w.driver.name == argo.name {
			assert.Equal(t, "Stop", w.list(argo.kind, "belay/approval,belay/operator="+app)[0].Get("spec.shutdown").String())
		}
	})
}

func TestAnApprovalCoversOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		meanwhile func(w *world)
		reason    string
	}{
		"other values":        {func(w *world) { w.describe("app", w.environments("app", "values: {place: elsewhere}")) }, "the profile has changed"},
		"undone in staging":   {func(w *world) { w.undo("app") }, "1.1.0 was undone in staging"},
		"rolled back by hand": {func(w *world) { w.Helm("rollback", "app", "1") }, "staging is back at 1.0.0"},
	} {
		t.Run(name, func(t *testing.T) {
			w := alone(t)
			app := risky(w)
			rollout := w.start(engines.Params{"operator": app})
			request := w.awaitRequest(app)
			row.meanwhile(w)
			request.answer(request.token)
			assert.Contains(t, rollout.expect("blocked").log, row.reason)
			assert.Equal(t, untouched, w.production.versions("app"))
		})
	}
}

func TestAVersionThatNoCheckHasVerifiedWaitsForApproval(t *testing.T) {
	w := alone(t)
	w.installBoth(light("app", "1.0.0"))
	w.Push(light("app", "1.1.0"))
	app := w.describe("app", fmt.Sprintf("environments: [{name: staging, soak: 0s}, {name: production, soak: 0s, kubeconfigSecret: %s}]", w.secret))
	rollout := w.start(engines.Params{"operator": app})
	request := w.awaitRequest(app)
	assert.Contains(t, request.text, "in staging it converged")
	request.answer(request.token)
	rollout.expect("converged")
	w.assertVersions("app", upgraded, upgraded)
}

// window opens some time from now, by the clocks of a zone far from UTC.
func window(t *testing.T, wait time.Duration) (opens time.Time, description string) {
	zone, err := time.LoadLocation("Asia/Kathmandu")
	require.NoError(t, err)
	opens = time.Now().Add(wait).Truncate(time.Minute).In(zone)
	return opens, fmt.Sprintf("windows: [{days: [%s], from: '%s', to: '%s', timeZone: %s}]",
		strings.ToLower(opens.Format("Mon")), opens.Format("15:04"), opens.Add(time.Hour).Format("15:04"), zone)
}

func TestAnUpgradeWaitsForItsWindow(t *testing.T) {
	w := alone(t)
	w.installBoth(light("app", "1.0.0"))
	w.Push(light("app", "1.1.0"))
	opens, windows := window(t, 90*time.Second)
	w.roll(w.describe("app", w.environments("app", windows)), "service-verified")
	w.assertVersions("app", upgraded, upgraded)
	assert.True(t, w.production.stages()[0].Get("started").Time().After(opens))
}

func TestAWaitDoesNotRunIntoTektonsDefaultTimeout(t *testing.T) {
	harness.Sample(t, share)
	t.Parallel()
	timed := tekton
	timed.flags = nil
	w := newWorld(t, timed)
	w.staging.install("app", light("app", "1.0.0"))
	w.Push(light("app", "1.1.0"))
	_, windows := window(t, 3*time.Hour)
	assert.Contains(t, w.roll(w.describe("app", "environments: [{name: staging, "+windows+"}]"), "blocked").log, "--pipeline-timeout 0")
	assert.Equal(t, untouched, w.staging.versions("app"))
}

func TestARoutinePlanThatIsNotTheApprovedOneIsBlocked(t *testing.T) {
	w := alone(t)
	w.staging.install("app", light("app", "1.0.0"))
	w.Push(light("app", "1.1.0"))
	app := w.describe("app", "values: {place: elsewhere}")
	env := harness.Env{"BELAY_RUN": w.NewRun(), "BELAY_OPERATOR": app, "BELAY_RELEASE": "app", "BELAY_HOME_NAMESPACE": w.home, "BELAY_APPROVED_PLAN": "0123456789abcdef"}
	require.Zero(t, w.Step("detect", env).Exit)
	planned := w.Step("plan", env)
	assert.Equal(t, "blocked", planned.State)
	assert.Contains(t, planned.Log, "plan-not-approved")
}
