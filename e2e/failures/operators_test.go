//go:build e2e

package failures

import (
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

// deadAPI points at a server that knows nothing of it.
const deadAPI = `apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.metrics.${GROUP}
spec:
  group: metrics.${GROUP}
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: '${NS}', name: widget}
`

// shortWait is the BELAY_TIMEOUT of cases that can only end by waiting it out.
const shortWait = "100s"

// operatorKinds report success while the operator does not work.
var operatorKinds = []kind{
	{"Ready, but not working", []scenario{
		{name: "it may not take its Lease", play: failsToWork(operator(target, "flaw: no-lease-rights"), harness.Env{"BELAY_TIMEOUT": shortWait}, "", "Lease")},
		{name: "it dies later", play: failsToWork(operator(target, "{flaw: dies-later, dieAfter: 30s}"), harness.Env{"BELAY_SOAK": "60s"}, "")},
		{name: "it reconciles nothing", play: failsToWork(operator(target, "flaw: idle"), nil, canary, "reconciles-widgets")},
		{name: "its APIService is dead", play: failsToWork(operator(target).With("templates/api.yaml", deadAPI), harness.Env{"BELAY_TIMEOUT": shortWait}, "", "metrics.${GROUP}")},
		{name: "it crashes, and no pod need be available", play: failsToWork(
			operator(target, "{flaw: crash, strategy: {rollingUpdate: {maxUnavailable: 1}}}"), nil, "", "the widget index is corrupt")},
		{name: "it works", harmless: true, play: works(operator(installed), operator(target))},
		{name: "it crashes once, and starts slowly", harmless: true, play: works(operator(installed), operator(target, "{flaw: crash-once, startDelay: 10s}"))},
	}},

	{"A skipped step or an unsupported operand", []scenario{
		{name: "an exact version skips a minor", belayOnly: true, play: func(s *scene) {
			s.summary = "warns"
			o := s.fromRepository("1.2.0")
			s.blame(unwarned, s.mentions(fmt.Sprint(o.stage.Found("warn")), []string{"1.1"}))
		}},
		{name: "no version is given, so each minor runs in turn", belayOnly: true, play: func(s *scene) {
			s.install(operator(installed))
			s.profile = canary
			repository := s.Push(operator(target), operator(fixed, "marker: {writes: migrated}"), operator("1.2.0", "marker: {requires: migrated}"))
			for _, hop := range []string{fixed, "1.2.0"} {
				s.judge(s.runStage(harness.Env{"BELAY_CHART": repository}), hop, upgraded)
			}
			s.reconciles()
		}},
		{name: "an object is beyond what the new version supports", play: failsToWork(operator(target, "maxReplicas: 2"), harness.Env{"BELAY_TIMEOUT": shortWait}, canary, "w1")},
		{name: "an exact version is the next minor", harmless: true, belayOnly: true, play: func(s *scene) { s.isRoutine(s.fromRepository(target)) }},
	}},

	{"Every operand restarts at once", []scenario{
		{name: "their pod template changes", play: func(s *scene) {
			s.installFleet()
			s.profile = canary
			s.warns(operator(target, "operandRevision: '2'"), "operand")
			for _, name := range fleet {
				s.has("Deployment/"+name+"-operand", "spec.template.spec.containers.0.env.0.value", "2")
				s.has("Widget/"+name, harness.ReadyStatus, "True")
			}
			s.holds(s.RolledOut)
		}},
		{name: "their pod template stays", harmless: true, play: func(s *scene) {
			pods := s.installFleet()
			s.upgrades(operator(target))
			s.reconciles()
			s.keeps(pods...)
		}},
	}},

	{"Finalizers that nobody will remove", []scenario{
		{name: "the finalizer is renamed", play: func(s *scene) {
			failsToWork(operator(target, "finalizer: teardown"), nil, canary, "${GROUP}/cleanup")(s)
			s.has("Widget/w1", "metadata.finalizers.0", "${GROUP}/cleanup")
		}},
		{name: "the CRD is being deleted", play: func(s *scene) {
			s.install(bare(installed, widgets))
			s.Create(withMetadata(widget("v1", "size: 1"), "finalizers: [example.test/held]"))
			s.Delete(harness.WidgetCRD)
			s.Await(func() error { return s.Has("Widget/w1", "metadata.deletionGracePeriodSeconds", "0") })
			s.refuses(bare(target, withColor.YAML()), "widgets.${GROUP}")
			s.has("Widget/w1", "metadata.finalizers", `["example.test/held"]`)
		}},
		{name: "the finalizer stays", harmless: true, play: func(s *scene) {
			works(operator(installed, "finalizer: teardown"), operator(target, "finalizer: teardown"))(s)
			s.Delete("Widget/w1")
			s.lacks("Widget/w1")
		}},
	}},

	{"A stale webhook outlives its server", []scenario{
		{name: "the new version serves another path", play: func(s *scene) {
			w1 := s.installWithStrayWebhook()
			s.Env["BELAY_TIMEOUT"] = shortWait
			s.stops(operator(target, "admissionPath: /validate"), "${NS}-registered")
			s.keeps(w1)
			s.reconciles()
		}},
		{name: "the new version serves the same path", harmless: true, play: func(s *scene) {
			s.installWithStrayWebhook()
			s.upgradesQuietly(operator(target))
			s.reconciles()
		}},
	}},

	{"Readiness waits for the leader lock", []scenario{
		{name: "the old pod holds it until the new one is ready", play: func(s *scene) {
			s.install(operator(installed, "flaw: ready-when-leader"))
			s.Env["BELAY_TIMEOUT"] = shortWait
			s.stops(operator(target, "flaw: ready-when-leader"))
			s.reconciles()
		}},
		{name: "the lock changes, so two lead at once", play: func(s *scene) {
			s.install(operator(installed))
			s.reconciled(widget("v1", "replicas: 3"))
			s.warns(operator(target, "lease: widget-leader"), "widget-leader")
			s.reconciles()
		}},
		{name: "the old pod goes first", harmless: true, play: works(
			operator(installed, "flaw: ready-when-leader", recreate), operator(target, "flaw: ready-when-leader", recreate))},
	}},
}

func failsToWork(next chart.Chart, env harness.Env, profile string, causes ...string) func(*scene) {
	return func(s *scene) {
		s.install(operator(installed))
		w1 := s.reconciled(widget("v1", "replicas: 3"))
		s.Env, s.profile = s.Env.With(env), profile
		s.rollsBack(next, causes...)
		s.keeps(w1)
		s.has(w1.Ref, harness.ReadyStatus, "True")
		s.holds(s.onlyW1)
		s.reconciles()
	}
}

func works(current, next chart.Chart) func(*scene) {
	return func(s *scene) {
		s.install(current)
		objects := []harness.Object{s.reconciled(widget("v1", "replicas: 3")), s.Get("Secret/w1-key")}
		s.profile = canary
		if o := s.upgrades(next); !s.over() && o.stage.State != "service-verified" {
			s.blame(misreported, errors.New(o.stage.String()))
		}
		s.keeps(objects...)
		s.holds(s.onlyW1)
		s.reconciles()
	}
}

// onlyW1 checks that no canary is left.
func (s *scene) onlyW1() error {
	all, err := s.List("Widget", "")
	if len(all) > 1 {
		return fmt.Errorf("%d Widgets exist, %s among them", len(all), all[0].Ref)
	}
	return err
}

// fromRepository upgrades to an exact version, from an HTTP repository that has two more minors.
func (s *scene) fromRepository(version string) outcome {
	s.T.Helper()
	s.install(bare(installed))
	o := s.runStage(harness.Env{"BELAY_CHART": s.Serve(bare(installed), bare(target), bare("1.2.0")), "BELAY_VERSION": version})
	s.judge(o, version, upgraded)
	return o
}

var fleet = []string{"w1", "w2", "w3"}

// installFleet returns the pods of three Widgets.
func (s *scene) installFleet() []harness.Object {
	s.T.Helper()
	s.install(operator(installed))
	for _, name := range fleet {
		s.reconciled(custom("Widget", "v1", name, "operand: true"))
	}
	pods, err := s.List("Pod", "widget")
	require.NoError(s.T, err)
	require.Len(s.T, pods, len(fleet))
	return pods
}

// installWithStrayWebhook adds a webhook that is in no manifest, like one that an operator registers for itself.
func (s *scene) installWithStrayWebhook() harness.Object {
	s.T.Helper()
	s.install(operator(installed))
	s.Create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: '${NS}-registered'},
  webhooks: ` + edited(s.Get(admissionRef).Field("webhooks"), `"name":"widgets.`, `"name":"registered.`) + "}")
	return s.reconciled(widget("v1", "replicas: 3"))
}
