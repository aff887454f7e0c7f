package main

import (
	"slices"

	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

// pipeline is a Tekton Pipeline, and an Argo WorkflowTemplate that people submit.
type pipeline struct {
	name    string
	title   string
	summary string
	main    task
	// onFailure runs in a pod of its own whenever main did not succeed. It gets parameters only,
	// since Tekton silently skips a finally task that needs a missing result.
	onFailure *task
	// withheld are parameters of its tasks that it does not offer, and always passes at their defaults.
	withheld []string
	// defaults replace those of the settings.
	defaults map[string]string
}

// failureRetries lets a rollback outlive the loss of its pod.
const failureRetries = 1

func pipelines() []pipeline {
	rollback := stepTask(settings.Rollback)
	return []pipeline{{
		name:      "belay-upgrade",
		title:     "Upgrade an operator",
		summary:   "Upgrade an operator by one hop, prove that it works, and roll back if it does not.",
		main:      stageTask(),
		onFailure: &rollback,
		withheld:  []string{"undo", "recreate"},
	}, {
		name:    "belay-plan",
		title:   "Plan an upgrade",
		summary: "Show what an upgrade would do and what it risks, without changing the operator.",
		main:    planTask(),
	}, {
		name:     "belay-rollback",
		title:    "Roll back an upgrade",
		summary:  "Undo an earlier run, by default the release's last, and prove that the old operator works again.",
		main:     rollback,
		defaults: map[string]string{"undo": "last"},
	}, {
		name:    launch.RolloutPipeline,
		title:   "Roll out operators",
		summary: "Carry operators through all their hops and environments, in the order of their dependencies, with gates between environments.",
		main:    stepTask(settings.Rollout),
	}, {
		name:    launch.ReviewPipeline,
		title:   "Review an upgrade",
		summary: "Read the release notes of a planned upgrade against what the cluster uses. Run it as " + readerAccount + ".",
		main:    stepTask(settings.Review),
	}, {
		name:    launch.ReplanPipeline,
		title:   "Diagnose a failed upgrade",
		summary: "Name the cause of a failed or blocked run, and propose fallbacks. Run it as " + readerAccount + ".",
		main:    stepTask(settings.Replan),
	}}
}

func (p pipeline) tasks() []task {
	if p.onFailure == nil {
		return []task{p.main}
	}
	return []task{p.main, *p.onFailure}
}

func (p pipeline) parameters() []settings.Setting {
	var offered []settings.Setting
	for _, t := range p.tasks() {
		for _, setting := range t.parameters() {
			if value, replaced := p.defaults[setting.Parameter]; replaced {
				setting.Default = value
			}
			if !slices.Contains(p.withheld, setting.Parameter) {
				offered = withParameter(offered, setting)
			}
		}
	}
	return offered
}

func (p pipeline) parameterNames() []string {
	var names []string
	for _, setting := range p.parameters() {
		names = append(names, setting.Parameter)
	}
	return names
}

// argument is what the pipeline passes for a task's parameter. The function spells a reference to the pipeline's own.
func (p pipeline) argument(setting settings.Setting, reference func(parameter string) string) string {
	if slices.Contains(p.withheld, setting.Parameter) {
		return setting.Default
	}
	return reference(setting.Parameter)
}

// defaultOf is the setting's default, or for the run's ID the engine's variable for a UID.
func defaultOf(setting settings.Setting, uid string) string {
	if setting.Parameter == runParameter {
		return uid
	}
	return setting.Default
}
