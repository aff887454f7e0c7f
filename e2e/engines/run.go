// Package engines starts Belay's pipelines with the real tkn and argo, and reads what became of them.
//
// It needs what `make e2e` sets up: both engines, and Belay installed for both.
package engines

import (
	"bytes"
	"maps"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
)

// Namespace holds Belay's pipelines, their runs and the profiles.
const Namespace = "belay"

// runPatience bounds a whole run, which is several waits in a row.
const runPatience = 3 * harness.Patience

// Engine is what differs between Tekton and Argo.
type Engine struct {
	Name string

	cli string
	// start is the command line that starts a pipeline, and prints the run as JSON.
	start func(pipeline string) []string
	// kind is that of a run, and podLabel gives a pod its run's name.
	kind, podLabel string
	// finished is the condition that kubectl waits for.
	finished string
	// These are gjson paths in a run. The last leads to a list of names and values.
	succeeded, reason, results string
}

// The engines.
var (
	Tekton = Engine{
		Name: "tekton", cli: "tkn", kind: "pipelinerun", podLabel: "tekton.dev/pipelineRun",
		start: func(pipeline string) []string {
			return []string{"pipeline", "start", pipeline, "--serviceaccount=belay", "--use-param-defaults", "--output=json"}
		},
		finished: "{.status.completionTime}", succeeded: `status.conditions.#(status=="True")`,
		reason: "status.conditions.0.reason", results: "status.results",
	}
	Argo = Engine{
		Name: "argo", cli: "argo", kind: "workflow", podLabel: "workflows.argoproj.io/workflow",
		start: func(pipeline string) []string {
			return []string{"submit", "--from=workflowtemplate/" + pipeline, "--output=json"}
		},
		finished: `{.metadata.labels.workflows\.argoproj\.io/completed}=true`, succeeded: `[status.phase].#(=="Succeeded")`,
		reason: "status.message", results: "status.outputs.parameters",
	}
)

// Each runs a test on both engines, side by side.
func Each(t *testing.T, test func(t *testing.T, engine Engine)) {
	for _, engine := range []Engine{Tekton, Argo} {
		t.Run(engine.Name, func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

// Params are a pipeline's parameters.
type Params map[string]string

// With returns a copy with more parameters laid over it.
func (p Params) With(over Params) Params {
	all := maps.Clone(p)
	maps.Copy(all, over)
	return all
}

func (p Params) pairs() []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		pairs = append(pairs, name+"="+p[name])
	}
	return pairs
}

// Run is a PipelineRun or a Workflow. It is removed after the test.
type Run struct {
	Name, UID string

	c      *harness.Case
	engine Engine
}

// Start starts a pipeline with the engine's command-line tool, to which it also passes the flags.
func Start(c *harness.Case, engine Engine, pipeline string, params Params, flags ...string) *Run {
	c.T.Helper()
	args := append(engine.start(pipeline), flags...)
	for _, pair := range params.pairs() {
		args = append(args, "-p", pair)
	}
	return Adopt(c, engine, command(c, engine.cli, args...))
}

// Adopt takes over a run that something else has started, given as JSON.
func Adopt(c *harness.Case, engine Engine, created string) *Run {
	c.T.Helper()
	r := &Run{Name: gjson.Get(created, "metadata.name").String(), UID: gjson.Get(created, "metadata.uid").String(), c: c, engine: engine}
	require.NotEmpty(c.T, r.Name, "no run was made: %s", created)
	c.T.Cleanup(func() {
		if c.T.Failed() {
			c.T.Logf("the pods of %s said:\n%s", r.Name, r.Log())
		}
		remove(c.T, engine.kind+"/"+r.Name)
	})
	return r
}

// Control runs the engine's command-line tool with the run's name as the last argument, to cancel or stop it.
func (r *Run) Control(args ...string) {
	r.c.T.Helper()
	command(r.c, r.engine.cli, append(slices.Clone(args), r.Name)...)
}

// Outcome is what the engine says of a finished run.
type Outcome struct {
	Succeeded bool
	// Reason is Tekton's reason, or Argo's message.
	Reason  string
	Results map[string]string
}

// Wait waits until the run has finished, its handlers included.
func (r *Run) Wait() Outcome {
	t := r.c.T
	t.Helper()
	run := gjson.Parse(command(r.c, "kubectl", "wait", r.engine.kind+"/"+r.Name, "--for=jsonpath="+r.engine.finished, "--timeout="+runPatience.String(), "--output=json"))
	outcome := Outcome{Succeeded: run.Get(r.engine.succeeded).Exists(), Reason: run.Get(r.engine.reason).String(), Results: map[string]string{}}
	for _, result := range run.Get(r.engine.results).Array() {
		outcome.Results[result.Get("name").String()] = result.Get("value").String()
	}
	t.Logf("%s took %s: %+v", r.Name, time.Since(run.Get("metadata.creationTimestamp").Time()).Round(time.Second), outcome)
	return outcome
}

// Pods returns the run's pods as they are now, oldest first.
func (r *Run) Pods() []gjson.Result {
	r.c.T.Helper()
	return gjson.Get(command(r.c, "kubectl", "get", "pods", r.selector(), "--sort-by=.metadata.creationTimestamp", "--output=json"), "items").Array()
}

// Log returns what the containers of the run's remaining pods wrote.
func (r *Run) Log() string {
	// Some containers never start, which kubectl reports among the lines of the others.
	log, _ := exec.Command("kubectl", "--namespace", Namespace, "logs", r.selector(), "--all-containers", "--prefix", "--tail=-1", "--ignore-errors").CombinedOutput()
	return string(log)
}

func (r *Run) selector() string { return "--selector=" + r.engine.podLabel + "=" + r.Name }

// PutProfile stores a profile, written as for Case.Profile, where pods find it, and returns the operator's name.
func PutProfile(c *harness.Case, pieces ...string) string {
	c.T.Helper()
	name := gjson.Get(command(c, "kubectl", "create", "configmap", c.Namespace, "--from-file=profile.yaml="+c.Profile(pieces...), "--output=json"), "metadata.name").String()
	c.T.Cleanup(func() { remove(c.T, "configmap/"+name) })
	return name
}

// command runs a program in Belay's namespace. It must succeed.
func command(c *harness.Case, program string, args ...string) string {
	c.T.Helper()
	var log bytes.Buffer
	cmd := c.Command(program, append(slices.Clone(args), "--namespace", Namespace)...)
	cmd.Stderr = &log
	output, err := cmd.Output()
	require.NoError(c.T, err, "%s\n%s", cmd, &log)
	return string(output)
}

// remove serves cleanups, when the test's context has already ended.
func remove(t testing.TB, object string) {
	output, err := exec.Command("kubectl", "--namespace", Namespace, "delete", "--wait=false", "--ignore-not-found", object).CombinedOutput()
	assert.NoError(t, err, "%s", output)
}
