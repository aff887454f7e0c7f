//go:build e2e

package rollout

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"belay/e2e/engines"
	"belay/e2e/harness"
)

// driver is a way to run rollouts: an engine, or with none the binary itself.
type driver struct {
	name   string
	engine *engines.Engine
	// kind is that of its runs, and flags are those of the documented command.
	kind  string
	flags []string
}

var (
	local  = driver{name: "local"}
	tekton = driver{"tekton", &engines.Tekton, "pipelinerun", []string{"--pipeline-timeout=0"}}
	argo   = driver{"argo", &engines.Argo, "workflow", nil}
)

// These are the shares of the cases, on an engine and without one, that a run without BELAY_E2E_FULL tries.
const (
	share      = 0.08
	localShare = 0.4
)

// everywhere runs a test without an engine, which is cheap, and as a sample on both engines.
func everywhere(t *testing.T, test func(t *testing.T, w *world)) {
	t.Run(local.name, func(t *testing.T) {
		t.Parallel()
		test(t, newWorld(t, local))
	})
	onEngines(t, share, test)
}

func onEngines(t *testing.T, share float64, test func(t *testing.T, w *world)) {
	t.Parallel()
	for _, d := range []driver{tekton, argo} {
		t.Run(d.name, func(t *testing.T) {
			harness.Sample(t, share)
			t.Parallel()
			test(t, newWorld(t, d))
		})
	}
}

// alone gives a test of the sample a world without an engine.
func alone(t *testing.T) *world {
	harness.Sample(t, localShare)
	t.Parallel()
	return newWorld(t, local)
}

// running is a rollout that has been started.
type running struct {
	w       *world
	run     *engines.Run
	process *harness.Process
	env     harness.Env
}

// ended is what a rollout says of itself.
type ended struct {
	succeeded  bool
	state, log string
	// Result is empty on an engine.
	harness.Result
}

func (w *world) start(params engines.Params) *running {
	w.T.Helper()
	if d := w.driver; d.engine != nil {
		return &running{w: w, run: engines.Start(w.Case, *d.engine, "belay-rollout", params, d.flags...)}
	}
	env := harness.Env{"BELAY_RUN": w.NewRun(), "BELAY_HOME_NAMESPACE": w.home, "BELAY_SOAK": ""}
	for name, value := range params {
		env["BELAY_"+strings.ToUpper(name)] = value
	}
	r := &running{w: w, process: w.Start("rollout", env), env: env}
	w.T.Cleanup(func() {
		// This shows the log of a rollout that a failed test never waited for.
		if r.process != nil {
			r.process.Kill()
		}
	})
	return r
}

func (r *running) wait() ended {
	r.w.T.Helper()
	if r.run != nil {
		outcome := r.run.Wait()
		return ended{succeeded: outcome.Succeeded, state: outcome.Results["state"], log: r.run.Log()}
	}
	process := r.process
	r.process = nil
	result := process.Wait()
	return ended{result.Exit == harness.ExitDone, result.State, result.Log, result}
}

// expect waits for the rollout, which must end in that state. Only an ending without an error is a success.
func (r *running) expect(state string) ended {
	t := r.w.T
	t.Helper()
	e := r.wait()
	require.Equal(t, state, e.state)
	require.Equal(t, state != "failed" && state != "blocked", e.succeeded)
	return e
}

// roll runs a rollout of one operator to its end.
func (w *world) roll(operator, state string) ended {
	w.T.Helper()
	return w.start(engines.Params{"operator": operator}).expect(state)
}

// tick is roll, as a schedule starts it.
func (w *world) tick(operator, state string) ended {
	w.T.Helper()
	return w.start(engines.Params{"operator": operator, "trigger": "schedule"}).expect(state)
}

// kill ends the rollout's own process without warning. An engine starts it again, and without one the test does.
func (r *running) kill() {
	w := r.w
	w.T.Helper()
	if r.run != nil {
		pods := r.run.Pods()
		w.atHome("delete", "pod", pods[len(pods)-1].Get("metadata.name").String(), "--now")
		return
	}
	r.process.Kill()
	r.process = w.Start("rollout", r.env)
}

// request is a request for approval, as a person finds it.
type request struct {
	w          *world
	name, text string
	// token is the answer that approves. node is the form's step, on Argo.
	token, node string
}

func (w *world) awaitRequest(operator string) (found request) {
	w.T.Helper()
	selector := "belay/approval,belay/operator=" + operator
	w.Await(func() error {
		if w.driver.name == argo.name {
			for _, form := range w.list(argo.kind, selector) {
				if step := form.Get(`status.nodes.@values.#(type=="Suspend")`); step.Get("phase").String() == "Running" {
					field := step.Get("inputs.parameters.0")
					found = request{w, form.Get("metadata.name").String(), field.Get("description").String(), field.Get("enum.1").String(), step.Get("id").String()}
					return nil
				}
			}
			return errors.New("there is no open form")
		}
		open := w.list("configmap", selector)
		if len(open) == 0 {
			return errors.New("there is no request")
		}
		_, token, _ := strings.Cut(open[0].Get("data.approve").String(), "belay/approve=")
		found = request{w: w, name: open[0].Get("metadata.name").String(), text: open[0].Get("data.request").String(), token: token}
		return nil
	})
	return found
}

// answer runs the documented command, or sends what the form in Argo's UI sends.
func (r request) answer(answer string) {
	w := r.w
	w.T.Helper()
	if w.driver.name != argo.name {
		w.atHome("annotate", "--overwrite", "configmap", r.name, "belay/approve="+answer)
		return
	}
	login := http.Header{"Cookie": {(&http.Cookie{Name: "authorization", Value: "Bearer " + strings.TrimSpace(w.atHome("create", "token", "belay"))}).String()}}
	workflow := argoServer + "/api/v1/workflows/" + w.home + "/" + r.name
	outputs := fmt.Sprintf(`{"answer": %q}`, answer)
	require.Equal(w.T, http.StatusOK, w.send(http.MethodPut, workflow+"/set", login, fmt.Sprintf(`{"nodeFieldSelector": "id=%s", "outputParameters": %q}`, r.node, outputs)))
	require.Equal(w.T, http.StatusOK, w.send(http.MethodPut, workflow+"/resume", login, fmt.Sprintf(`{"nodeFieldSelector": "id=%s"}`, r.node)))
}

const argoServer = "/api/v1/namespaces/argo/services/https:argo-server:2746/proxy"

// send reaches a Service through the API server, and returns the status of its reply.
func (w *world) send(method, path string, header http.Header, body string) int {
	w.T.Helper()
	request, err := http.NewRequestWithContext(w.T.Context(), method, w.Config.Host+path, strings.NewReader(body))
	require.NoError(w.T, err)
	request.Header = header.Clone()
	request.Header.Set("Content-Type", "application/json")
	client, err := rest.HTTPClientFor(w.Config)
	require.NoError(w.T, err)
	reply, err := client.Do(request)
	require.NoError(w.T, err)
	require.NoError(w.T, reply.Body.Close())
	return reply.StatusCode
}

// children returns the engine's runs that rollouts have started for an operator.
func (w *world) children(operator string) []gjson.Result {
	w.T.Helper()
	return w.list(w.driver.kind, "belay/operator="+operator)
}
