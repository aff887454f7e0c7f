package main

import (
	"reflect"
	"strings"

	argo "github.com/argoproj/argo-workflows/v3/pkg/apis/workflow/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"belay/internal/settings"
)

// foreignParameter lists parameters that are not Belay's, such as those of the controller's workflowDefaults.
// No template declares it, since a template's value would win over one set there.
const foreignParameter = "ignored-parameters"

// submission holds the inputs through which a pod learns of a misspelt parameter. They are empty when a user's workflow calls the template.
var submission = settings.Step{Settings: reflect.TypeFor[settings.Submission]()}.List()

func submissionEnvironment() []corev1.EnvVar {
	var env []corev1.EnvVar
	for _, setting := range submission {
		env = append(env, corev1.EnvVar{Name: setting.Variable, Value: argoInput(setting.Parameter)})
	}
	return env
}

// submissionArguments pass on names, which Argo limits to letters, digits, - and _, and none of Belay's values.
// The exit handler gets them too, or it would undo the earlier work of a run that was to be resumed.
func submissionArguments(p pipeline) []argo.Parameter {
	given := "{{=join(map(fromJSON(workflow.parameters.json), #.name), ',')}}"
	known := append(p.parameterNames(), foreignParameter, "{{=workflow.parameters['"+foreignParameter+"'] ?? ''}}")
	return []argo.Parameter{
		{Name: "given-parameters", Value: argo.AnyStringPtr(given)},
		{Name: "known-parameters", Value: argo.AnyStringPtr(strings.Join(known, ","))},
	}
}
