package main

import (
	"cmp"
	"path"
	"slices"

	argo "github.com/argoproj/argo-workflows/v3/pkg/apis/workflow/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"belay/internal/settings"
)

const (
	argoUID = "{{workflow.uid}}"
	// argoResults is a volume, since Argo reads results from there even when the last container never ran its step.
	argoResults = "/results"
)

func argoManifests() []manifest {
	var all []manifest
	for _, t := range tasks() {
		all = append(all, file("tasks", "argo", t.objectName, argoTask(t)))
	}
	for _, p := range pipelines() {
		all = append(all, file("pipelines", "argo", p.name, argoPipeline(p)))
	}
	return all
}

func argoInput(parameter string) string    { return "{{inputs.parameters." + parameter + "}}" }
func argoArgument(parameter string) string { return "{{workflow.parameters." + parameter + "}}" }

func workflowTemplate(name, title, summary string, spec argo.WorkflowSpec) *argo.WorkflowTemplate {
	meta := objectMeta(name)
	meta.Annotations = map[string]string{"workflows.argoproj.io/title": title, "workflows.argoproj.io/description": summary}
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, upgraderAccount)
	return &argo.WorkflowTemplate{TypeMeta: typeMeta(argo.SchemeGroupVersion, "WorkflowTemplate"), ObjectMeta: meta, Spec: spec}
}

// argoArguments are the fields of the submit form.
func argoArguments(offered []settings.Setting) argo.Arguments {
	var arguments argo.Arguments
	for _, setting := range offered {
		parameter := argo.Parameter{Name: setting.Parameter, Value: argo.AnyStringPtr(defaultOf(setting, argoUID)), Description: argo.AnyStringPtr(setting.Help)}
		for _, choice := range setting.Enum {
			parameter.Enum = append(parameter.Enum, argo.AnyString(choice))
		}
		arguments.Parameters = append(arguments.Parameters, parameter)
	}
	return arguments
}

// argoTask has the template that other workflows call, and an entrypoint for those who submit it by itself.
func argoTask(t task) *argo.WorkflowTemplate {
	alone := argoPipeline(pipeline{name: t.objectName, title: "Belay: " + t.name, summary: t.summary, main: t})
	alone.Spec.Templates = append([]argo.Template{argoTemplate(t)}, alone.Spec.Templates...)
	return alone
}

// argoTemplate holds all that its pod needs, since a templateRef takes nothing else from the WorkflowTemplate.
func argoTemplate(t task) argo.Template {
	template := argo.Template{
		Name:         t.name,
		Inputs:       argo.Inputs{Parameters: argoArguments(slices.Concat(t.parameters(), submission)).Parameters},
		Volumes:      []corev1.Volume{emptyDir("tmp"), emptyDir("results")},
		PodSpecPatch: restrictedExecutor(),
	}
	if t.limit > 0 {
		template.ActiveDeadlineSeconds = new(intstr.FromInt(int(t.limit.Seconds())))
	}
	if t.resumes {
		template.RetryStrategy = argoResumption()
	}
	for _, r := range t.results {
		from := &argo.ValueFrom{Path: path.Join(argoResults, r.name), Default: argo.AnyStringPtr("")}
		template.Outputs.Parameters = append(template.Outputs.Parameters, argo.Parameter{Name: r.name, GlobalName: r.exported, Description: argo.AnyStringPtr(r.help), ValueFrom: from})
	}

	var nodes []argo.ContainerNode
	var previous []string
	for _, container := range t.containers(argoInput, argoResults) {
		nodes = append(nodes, argo.ContainerNode{Container: container, Dependencies: previous})
		previous = []string{container.Name}
	}
	nodes[0].Env = append(nodes[0].Env, submissionEnvironment()...)
	// Only a container of this name has outputs.
	nodes[len(nodes)-1].Name = "main"
	results := []corev1.VolumeMount{{Name: "results", MountPath: argoResults}}
	if len(nodes) == 1 {
		template.Container = &nodes[0].Container
		template.Container.VolumeMounts = append(template.Container.VolumeMounts, results...)
	} else {
		// Argo takes a path for a volume's only if the set mounts it, and not its containers.
		template.ContainerSet = &argo.ContainerSetTemplate{Containers: nodes, VolumeMounts: results}
	}
	return template
}

// restrictedExecutor covers the two containers that Argo adds, which by default run as root.
func restrictedExecutor() string {
	return argo.MustMarshallJSON(corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "init", SecurityContext: restricted()}},
		Containers:     []corev1.Container{{Name: "wait", SecurityContext: restricted()}},
	})
}

func argoPipeline(p pipeline) *argo.WorkflowTemplate {
	spec := argo.WorkflowSpec{
		ServiceAccountName: p.main.account,
		Entrypoint:         "main",
		Arguments:          argoArguments(p.parameters()),
		Templates:          []argo.Template{argoCall("main", p, p.main, "")},
	}
	if p.onFailure != nil {
		handler := argoCall("on-failure", p, *p.onFailure, "{{workflow.status}} != Succeeded")
		handler.RetryStrategy = &argo.RetryStrategy{Limit: new(intstr.FromInt(failureRetries)), RetryPolicy: argo.RetryPolicyAlways}
		// A retry on the exit template itself renames its node, and Argo then holds its pods to the workflow's deadline.
		spec.OnExit = "on-exit"
		spec.Templates = append(spec.Templates, argoWrapper(spec.OnExit, handler), handler)
	}
	return workflowTemplate(p.name, p.title, p.summary, spec)
}

// argoWrapper is a template whose one step is another template.
func argoWrapper(name string, inner argo.Template) argo.Template {
	return argo.Template{Name: name, Steps: []argo.ParallelSteps{{Steps: []argo.WorkflowStep{{Name: inner.Name, Template: inner.Name}}}}}
}

func argoCall(name string, p pipeline, t task, when string) argo.Template {
	call := argo.WorkflowStep{Name: t.name, TemplateRef: &argo.TemplateRef{Name: t.objectName, Template: t.name}, When: when}
	if t.objectName == p.name {
		call.Template, call.TemplateRef = t.name, nil
	}
	for _, setting := range t.parameters() {
		call.Arguments.Parameters = append(call.Arguments.Parameters, argo.Parameter{Name: setting.Parameter, Value: argo.AnyStringPtr(p.argument(setting, argoArgument))})
	}
	call.Arguments.Parameters = append(call.Arguments.Parameters, submissionArguments(p)...)
	return argo.Template{Name: name, Steps: []argo.ParallelSteps{{Steps: []argo.WorkflowStep{call}}}}
}
