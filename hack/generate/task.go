package main

import (
	"slices"
	"time"

	"belay/internal/settings"
)

// runParameter is the operation's ID, whose default only an engine can give.
const runParameter = "run"

// task is one pod that runs some steps in order: a Tekton Task, and an Argo template.
type task struct {
	// name is what a pipeline calls it. The object's name is objectName.
	name       string
	objectName string
	summary    string
	steps      []settings.Step
	// fixed gives settings, by parameter name, a value that callers cannot change. An empty one leaves the variable unset.
	fixed map[string]string
	// continuesRun says that it works on the record that an earlier task opened.
	continuesRun bool
	// account replaces the upgrader's as a workflow's default. The step's template names none, since that would win over a rollout's choice.
	account string
	results []result
	// limit ends a pod that hangs. Steps have shorter deadlines of their own. Zero is no limit.
	limit time.Duration
	// resumes says that a new pod can take over from one that was lost.
	resumes bool
}

// result is a file in BELAY_RESULTS.
type result struct {
	name string
	// exported is its name among the results of a whole run.
	exported string
	help     string
}

var resultHelp = map[string]string{
	"state":   "How far the change got, such as service-verified, up-to-date, blocked or failed.",
	"verdict": "The plan's verdict: routine, risky or blocked.",
	"version": "The target's version.",
	"digest":  "The digest of the target's bytes.",
}

func stageResults() []result {
	var results []result
	for _, name := range settings.ResultNames {
		results = append(results, result{name: name, exported: name, help: resultHelp[name]})
	}
	return results
}

func tasks() []task {
	all := []task{stageTask(), planTask()}
	for _, step := range settings.Steps() {
		all = append(all, stepTask(step))
	}
	return all
}

func stepTask(step settings.Step) task {
	t := task{
		name:       step.Name,
		objectName: "belay-step-" + step.Name,
		summary:    step.Summary,
		steps:      []settings.Step{step},
		results:    stageResults(),
		limit:      6 * time.Hour,
	}
	switch step {
	case settings.Plan, settings.Apply, settings.SmokeTest, settings.Promote:
		t.continuesRun = true
	case settings.Review, settings.Replan:
		t.continuesRun, t.account, t.limit = true, readerAccount, time.Hour
	case settings.Rollout:
		// It may wait for days, for a person or a window.
		t.limit, t.resumes = 0, true
	case settings.Rollback:
		t.continuesRun, t.limit = true, 2*time.Hour
		// Its own name keeps it from hiding why the stage failed.
		t.results = []result{{name: "state", exported: "rollback-state", help: "The state in which the rollback left the run: rolled-back once the old operator works again."}}
	}
	return t
}

func stageTask() task {
	return task{
		name:       "stage",
		objectName: "belay-stage",
		summary:    "Upgrade one operator by one hop, in one pod. It does not roll back: follow a failure with belay-step-rollback.",
		steps:      settings.Upgrade(),
		fixed:      map[string]string{"plan-only": "", "read-only": "", "crds": ""},
		results:    stageResults(),
		limit:      6 * time.Hour,
	}
}

func planTask() task {
	return task{
		name:       "plan",
		objectName: "belay-stage-plan",
		summary:    "Detect and plan in one pod. It writes only Belay's own records.",
		steps:      []settings.Step{settings.Detect, settings.Plan},
		fixed:      map[string]string{"plan-only": "true", "approved-plan": "", "soak": ""},
		results:    stageResults(),
		limit:      time.Hour,
	}
}

// parameters returns the settings that callers can give.
func (t task) parameters() []settings.Setting {
	var offered []settings.Setting
	for _, step := range t.steps {
		for _, setting := range step.List() {
			if _, fixed := t.fixed[setting.Parameter]; setting.Parameter != "" && !fixed {
				offered = withParameter(offered, setting)
			}
		}
	}
	return offered
}

func withParameter(list []settings.Setting, setting settings.Setting) []settings.Setting {
	if slices.ContainsFunc(list, func(s settings.Setting) bool { return s.Parameter == setting.Parameter }) {
		return list
	}
	return append(list, setting)
}
