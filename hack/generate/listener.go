package main

import (
	"fmt"

	tekton "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

var triggersAPI = schema.GroupVersion{Group: "triggers.tekton.dev", Version: "v1beta1"}

// These are the parts of Tekton Triggers' API that the webhook uses. Its own types would pin another version of Pipelines.
type (
	triggersObject[Spec any] struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              Spec `json:"spec"`
	}
	listenerSpec struct {
		ServiceAccountName string    `json:"serviceAccountName"`
		Triggers           []trigger `json:"triggers"`
	}
	trigger struct {
		Name         string            `json:"name"`
		Interceptors []interceptor     `json:"interceptors"`
		Bindings     []tekton.Param    `json:"bindings"`
		Template     map[string]string `json:"template"`
	}
	interceptor struct {
		Ref    map[string]string `json:"ref"`
		Params tekton.Params     `json:"params"`
	}
	templateSpec struct {
		Params            []tekton.ParamSpec    `json:"params"`
		ResourceTemplates []*tekton.PipelineRun `json:"resourcetemplates"`
	}
)

func tektonWebhook() []object {
	text := func(name, value string) tekton.Param {
		return tekton.Param{Name: name, Value: *tekton.NewStructuredValues(value)}
	}
	signed := interceptor{Ref: map[string]string{"name": "github"}, Params: tekton.Params{
		{Name: "secretRef", Value: *tekton.NewObject(map[string]string{"secretName": "belay-webhook", "secretKey": "secret"})},
		{Name: "eventTypes", Value: tekton.ParamValue{Type: tekton.ParamTypeArray, ArrayVal: []string{"release"}}},
	}}
	published := interceptor{Ref: map[string]string{"name": "cel"}, Params: tekton.Params{
		text("filter", fmt.Sprintf(`body.action in %s && body.repository.full_name.matches(%q)`, releaseActions, repositoryPattern)),
	}}
	run := &tekton.PipelineRun{
		TypeMeta:   typeMeta(tekton.SchemeGroupVersion, "PipelineRun"),
		ObjectMeta: metav1.ObjectMeta{GenerateName: launch.RolloutPipeline + "-", Labels: map[string]string{launch.TriggerLabel: settings.ByEvent}},
		Spec: tekton.PipelineRunSpec{
			PipelineRef:     &tekton.PipelineRef{Name: launch.RolloutPipeline},
			Params:          tekton.Params{text("repository", "$(tt.params.repository)"), text("trigger", settings.ByEvent)},
			TaskRunTemplate: tekton.PipelineTaskRunTemplate{ServiceAccountName: upgraderAccount},
			Timeouts:        &tekton.TimeoutFields{Pipeline: &metav1.Duration{}},
		},
	}
	return []object{
		&triggersObject[templateSpec]{typeMeta(triggersAPI, "TriggerTemplate"), homeMeta(webhookName), templateSpec{
			Params: []tekton.ParamSpec{{Name: "repository"}}, ResourceTemplates: []*tekton.PipelineRun{run},
		}},
		&triggersObject[listenerSpec]{typeMeta(triggersAPI, "EventListener"), homeMeta(webhookName), listenerSpec{triggerAccount, []trigger{{
			Name: "release", Interceptors: []interceptor{signed, published},
			Bindings: []tekton.Param{text("repository", "$(body.repository.full_name)")}, Template: map[string]string{"ref": webhookName},
		}}}},
	}
}
