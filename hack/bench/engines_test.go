//go:build e2e

package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"belay/e2e/engines"
	"belay/e2e/harness"
	"belay/e2e/operator/sample"
	"belay/internal/kube"
	"belay/internal/record"
)

const (
	overheadGoal = 3
	overHelmGoal = 8 * time.Second
)

// treadmill upgrades the sample operator by one more patch version each time.
type treadmill struct {
	*harness.Case
	b      *testing.B
	patch  int
	params engines.Params
}

// stageTiming has a run's whole time, from its submission until its engine calls it done.
type stageTiming struct {
	whole                           timing
	inSteps, betweenSteps, handover time.Duration
}

func BenchmarkEngines(b *testing.B) {
	b.Run("tekton", func(b *testing.B) {
		t := newTreadmill(b)
		podEach, helm := t.tektonPodEach(), t.tektonHelm()
		var wholes, betweens []timing
		sides := inTurn(
			func() timing {
				stage := t.stage(engines.Tekton, "belay-upgrade", 1)
				wholes, betweens = append(wholes, stage.less(stage.handover)), append(betweens, timing{took: stage.betweenSteps})
				return stage.added()
			},
			func() timing { return t.stage(engines.Tekton, podEach, len(harness.Steps)).added() },
			func() timing {
				_, took := t.upgrade(engines.Tekton, helm, engines.Params{"chart": t.params["chart"]})
				return took
			})
		faster("The time that Tekton adds to a routine stage", sides[0], "a pod each", sides[1], overheadGoal)
		row{work: "Of that, from the end of one step to the start of the next", belay: summary(betweens).String()}.print()
		whole := summary(wholes)
		more := whole.took - sides[2].took
		row{
			work: "A routine stage on Tekton, less the soak and the leader handover", belay: whole.String(), peer: "a Task with helm upgrade --wait: " + sides[2].String(),
			result: seconds(more) + " more", goal: "at most " + overHelmGoal.String() + " more", met: more <= overHelmGoal,
		}.print()
	})
	b.Run("argo", func(b *testing.B) {
		t := newTreadmill(b)
		podEach := t.argoPodEach()
		sides := inTurn(
			func() timing { return t.stage(engines.Argo, "belay-upgrade", 1).added() },
			func() timing { return t.stage(engines.Argo, podEach, len(harness.Steps)).added() })
		faster("The time that Argo adds to a routine stage", sides[0], "a pod each", sides[1], overheadGoal)
	})
}

func (s stageTiming) less(part time.Duration) timing {
	s.whole.took -= part
	return s.whole
}

// added counts the start of each process, and all of detect, as the engine's: the record has no times for them.
func (s stageTiming) added() timing { return s.less(s.inSteps) }

func newTreadmill(b *testing.B) *treadmill {
	c := newCase(b)
	first := harness.Operator("1.0.0")
	c.Install(first)
	c.AssertReconciles("1.0.0")
	reference := c.Push(first)
	profile := fmt.Sprintf("release: %s\nnamespace: ${NS}\nchart: %s\nplainHTTP: true", c.Release, reference)
	return &treadmill{Case: c, b: b, params: engines.Params{"chart": reference, "operator": engines.PutProfile(c, profile, sample.Profile)}}
}

func (t *treadmill) upgrade(engine engines.Engine, pipeline string, params engines.Params) (run *engines.Run, took timing) {
	t.patch++
	version := fmt.Sprintf("1.0.%d", t.patch)
	t.Push(harness.Operator(version))
	took = clock(t.b, func() {
		run = engines.Start(t.Case, engine, pipeline, params)
		require.True(t.b, run.Wait().Succeeded)
	})
	fmt.Printf("    %s: %s\n", pipeline, took)
	t.AssertDeployed(version)
	t.AssertReconciles(version)
	return run, took
}

// stage takes the steps' own times from the run's record. The handover is how long after apply the new operator began to lead.
func (t *treadmill) stage(engine engines.Engine, pipeline string, pods int) stageTiming {
	run, took := t.upgrade(engine, pipeline, engines.Params{"operator": t.params["operator"], "soak": "0s"})
	require.Len(t.b, run.Pods(), pods)
	client, err := kube.New(t.Config)
	require.NoError(t.b, err)
	records, err := record.Store{Client: client, Namespace: engines.Namespace}.OfRun(t.b.Context(), run.UID)
	require.NoError(t.b, err)
	require.Len(t.b, records, 1)
	r, stage := records[0], stageTiming{whole: took}
	require.Equal(t.b, record.ServiceVerified, r.State)
	for _, name := range harness.Steps {
		stage.inSteps += r.Step(name).Ended.Sub(r.Step(name).Started)
		fmt.Printf("        %s: %s\n", name, seconds(r.Step(name).Ended.Sub(r.Step(name).Started)))
	}
	stage.betweenSteps = r.Step("promote").Ended.Sub(r.Step("detect").Started) - stage.inSteps
	led, err := time.Parse(time.RFC3339, t.Get("Lease/widget").Field("spec.acquireTime"))
	require.NoError(t.b, err)
	stage.handover = max(0, led.Sub(r.Step("smoke-test").Started))
	fmt.Println("        handover:", seconds(stage.handover))
	return stage
}

// chain gives each step's place in a pipeline, from its name, that of the step before it, and its parameters.
func chain(reference string, place func(name, previous, params string) string) string {
	var places []string
	previous := ""
	for _, name := range harness.Steps {
		params := fmt.Sprintf("{name: operator, value: '"+reference+"'}", "operator")
		if name == "detect" || name == "smoke-test" {
			params += fmt.Sprintf(", {name: soak, value: '"+reference+"'}", "soak")
		}
		places, previous = append(places, place(name, previous, params)), name
	}
	return strings.Join(places, ", ")
}

func (t *treadmill) tektonPodEach() string {
	tasks := chain("$(params.%s)", func(name, previous, params string) string {
		return fmt.Sprintf("{name: %[1]s, runAfter: [%[2]s], taskRef: {name: belay-step-%[1]s}, params: [%[3]s, {name: run, value: '$(context.pipelineRun.uid)'}]}",
			name, previous, params)
	})
	keep(t.Case, "{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: '${NS}-pod-each'}, spec: {params: [{name: operator}, {name: soak}], tasks: ["+tasks+"]}}")
	return t.Namespace + "-pod-each"
}

func (t *treadmill) argoPodEach() string {
	steps := chain("{{workflow.parameters.%s}}", func(name, _, params string) string {
		return fmt.Sprintf("[{name: %[1]s, templateRef: {name: belay-step-%[1]s, template: %[1]s}, arguments: {parameters: [%[2]s]}}]", name, params)
	})
	keep(t.Case, `{apiVersion: argoproj.io/v1alpha1, kind: WorkflowTemplate, metadata: {name: '${NS}-pod-each'}, spec: {serviceAccountName: belay, entrypoint: main,
		arguments: {parameters: [{name: operator, value: ''}, {name: soak, value: ''}]}, templates: [{name: main, steps: [`+steps+"]}]}}")
	return t.Namespace + "-pod-each"
}

func (t *treadmill) tektonHelm() string {
	helm, err := exec.LookPath("helm4")
	require.NoError(t.b, err)
	push := exec.CommandContext(t.b.Context(), "../sandbox.sh", "image", "helm", helm)
	image, err := push.Output()
	require.NoError(t.b, err)
	keep(t.Case, fmt.Sprintf(`{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: '${NS}-helm'}, spec: {params: [{name: chart}], tasks: [{name: helm, taskSpec: {steps: [{
		name: helm, image: '%s', command: [/bin/helm4, upgrade, %s, '$(params.chart)', '--namespace=${NS}', --plain-http, --wait], env: [{name: HOME, value: /tmp}],
		securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]}}]}}`,
		strings.TrimSpace(string(image)), t.Release))
	return t.Namespace + "-helm"
}
