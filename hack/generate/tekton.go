package main

import (
	tekton "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/selection"

	"belay/internal/settings"
)

// tektonMinVersion is the oldest long-term release that gives a Pipeline the results of a Task that failed.
const tektonMinVersion = "1.12.0"

func tektonManifests() []manifest {
	var all []manifest
	for _, t := range tasks() {
		all = append(all, file("tasks", "tekton", t.objectName, tektonTask(t)))
	}
	for _, p := range pipelines() {
		all = append(all, file("pipelines", "tekton", p.name, tektonPipeline(p)))
	}
	return all
}

func tektonReference(parameter string) string { return "$(params." + parameter + ")" }

// tektonMeta adds the annotations of Tekton's catalog.
func tektonMeta(name, title string) metav1.ObjectMeta {
	meta := objectMeta(name)
	meta.Annotations = map[string]string{
		"tekton.dev/displayName":          title,
		"tekton.dev/categories":           "Deployment",
		"tekton.dev/tags":                 "operator, upgrade, helm, crd",
		"tekton.dev/platforms":            "linux/amd64,linux/arm64",
		"tekton.dev/pipelines.minVersion": tektonMinVersion,
		"artifacthub.io/category":         "integration-delivery",
	}
	return meta
}

func tektonParameter(setting settings.Setting, uid string) tekton.ParamSpec {
	return tekton.ParamSpec{
		Name:        setting.Parameter,
		Type:        tekton.ParamTypeString,
		Description: setting.Help,
		Default:     tekton.NewStructuredValues(defaultOf(setting, uid)),
	}
}

func tektonTask(t task) *tekton.Task {
	spec := tekton.TaskSpec{Description: t.summary, Volumes: []corev1.Volume{emptyDir("tmp")}}
	for _, setting := range t.parameters() {
		parameter := tektonParameter(setting, "$(context.taskRun.uid)")
		if setting.Parameter == runParameter && t.continuesRun {
			// A Task cannot see its PipelineRun's UID, and under an ID of its own a rollback would quietly do nothing.
			parameter.Default = nil
		}
		spec.Params = append(spec.Params, parameter)
	}
	for _, r := range t.results {
		spec.Results = append(spec.Results, tekton.TaskResult{Name: r.name, Type: tekton.ResultsTypeString, Description: r.help})
	}
	for _, container := range t.containers(tektonReference, "/tekton/results") {
		var step tekton.Step
		step.SetContainerFields(container)
		spec.Steps = append(spec.Steps, step)
	}
	meta := tektonMeta(t.objectName, "Belay: "+t.name)
	// A pod inherits this, and its first step then starts at once. Otherwise it waits for every container to run,
	// for Tekton to see that and set this, and for the kubelet to pass it on. The Task has no sidecar to wait for.
	meta.Annotations["tekton.dev/ready"] = "READY"
	return &tekton.Task{TypeMeta: typeMeta(tekton.SchemeGroupVersion, "Task"), ObjectMeta: meta, Spec: spec}
}

func tektonPipeline(p pipeline) *tekton.Pipeline {
	spec := tekton.PipelineSpec{Description: p.summary, Tasks: []tekton.PipelineTask{tektonCall(p, p.main)}, Results: tektonResults("tasks", p.main)}
	for _, setting := range p.parameters() {
		spec.Params = append(spec.Params, tektonParameter(setting, "$(context.pipelineRun.uid)"))
	}
	if p.onFailure != nil {
		call := tektonCall(p, *p.onFailure)
		call.Retries = failureRetries
		call.When = tekton.WhenExpressions{{Input: "$(tasks." + p.main.name + ".status)", Operator: selection.NotIn, Values: []string{"Succeeded"}}}
		spec.Finally = []tekton.PipelineTask{call}
		spec.Results = append(spec.Results, tektonResults("finally", *p.onFailure)...)
	}
	return &tekton.Pipeline{
		TypeMeta:   typeMeta(tekton.SchemeGroupVersion, "Pipeline"),
		ObjectMeta: tektonMeta(p.name, p.title),
		Spec:       spec,
	}
}

func tektonCall(p pipeline, t task) tekton.PipelineTask {
	call := tekton.PipelineTask{Name: t.name, TaskRef: &tekton.TaskRef{Name: t.objectName}, Timeout: &metav1.Duration{Duration: t.limit}}
	if t.resumes {
		call.Retries = tektonResumptions
	}
	for _, setting := range t.parameters() {
		call.Params = append(call.Params, tekton.Param{Name: setting.Parameter, Value: *tekton.NewStructuredValues(p.argument(setting, tektonReference))})
	}
	return call
}

func tektonResults(section string, t task) []tekton.PipelineResult {
	var results []tekton.PipelineResult
	for _, r := range t.results {
		value := tekton.NewStructuredValues("$(" + section + "." + t.name + ".results." + r.name + ")")
		results = append(results, tekton.PipelineResult{Name: r.exported, Description: r.help, Value: *value})
	}
	return results
}
