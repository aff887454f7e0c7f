package main

import "belay/internal/settings"

const stepsIntroduction = `Each step is one binary and one image. It takes its settings from the environment, where an empty variable counts as unset,
and finds the cluster through ` + "`KUBECONFIG`" + ` or the pod's service account. Standard error is a log for people, and standard output is one JSON document.

| Exit status | Meaning |
|---|---|
| 0 | Done, or nothing to do. |
| 1 | Failed. |
| 2 | Bad input. |
| 3 | Blocked by a [finding](findings.md). Nothing was written. |
| 4 | The outcome is unknown. |`

func stepsPage() []byte {
	p := newPage("Steps, tasks and pipelines")
	p.paragraph(stepsIntroduction)

	p.paragraph("## Pipelines")
	p.paragraph("Each is a Pipeline in [Tekton](tekton.md) and a WorkflowTemplate in [Argo](argo.md). `run` defaults to the UID of the PipelineRun or Workflow.")
	p.table("Name", "What it does", "Parameters")
	for _, pipeline := range pipelines() {
		p.row(code(pipeline.name), pipeline.summary, code(pipeline.parameterNames()...))
	}

	p.paragraph("## Tasks")
	p.paragraph("For your own pipelines. Each is one pod: a Task in Tekton, and a WorkflowTemplate with one template in Argo. Give the tasks of one upgrade the same `run`.")
	p.table("Name", "Argo template", "Steps", "Results")
	for _, t := range tasks() {
		var steps, results []string
		for _, step := range t.steps {
			steps = append(steps, step.Name)
		}
		for _, r := range t.results {
			results = append(results, r.name)
		}
		p.row(code(t.objectName), code(t.name), code(steps...), code(results...))
	}
	p.table("Result", "Meaning")
	for _, r := range stageResults() {
		p.row(code(r.name), r.help)
	}

	for _, step := range settings.Steps() {
		p.paragraph("## " + step.Name)
		p.paragraph(step.Summary)
		p.table("Variable", "Parameter", "Default", "Meaning")
		for _, setting := range step.List() {
			help := setting.Help
			if len(setting.Enum) > 0 {
				help += " One of " + code(setting.Enum...) + "."
			}
			p.row(code(setting.Variable), code(setting.Parameter), code(setting.Default), help)
		}
	}
	return p.Bytes()
}
