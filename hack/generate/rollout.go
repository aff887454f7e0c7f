package main

import (
	argo "github.com/argoproj/argo-workflows/v3/pkg/apis/workflow/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"belay/internal/rollout/launch"
)

// tektonResumptions is low, since Tekton cannot tell a lost pod from a rollout that has failed, and runs both again.
// The second kind only reads its journal and gives the same answer.
const tektonResumptions = 2

// argoResumption retries whatever did not end in the step's own verdict of failed, bad input or blocked.
func argoResumption() *argo.RetryStrategy {
	return &argo.RetryStrategy{Limit: new(intstr.FromInt(5)), RetryPolicy: argo.RetryPolicyAlways, Expression: `lastRetry.exitCode not in ["1", "2", "3"]`}
}

// approvalManifests holds the form through which Argo's users approve. Its one field's choices are a refusal, and the digest and plan.
func approvalManifests() []manifest {
	refusal := argo.AnyStringPtr(launch.Refusal)
	form := argo.Template{
		Name:    "approve",
		Suspend: &argo.SuspendTemplate{},
		Inputs: argo.Inputs{Parameters: []argo.Parameter{{
			Name: launch.AnswerParameter, Default: refusal, Enum: []argo.AnyString{*refusal, argo.AnyString(argoArgument(launch.TokenParameter))},
			Description: argo.AnyStringPtr("Choose the digest and plan to approve them. " + argoArgument(launch.RequestParameter)),
		}}},
		Outputs: argo.Outputs{Parameters: []argo.Parameter{{
			Name: launch.AnswerParameter, GlobalName: launch.AnswerParameter, ValueFrom: &argo.ValueFrom{Supplied: &argo.SuppliedValueFrom{}, Default: refusal},
		}}},
	}
	spec := argo.WorkflowSpec{
		Entrypoint: "main",
		Arguments: argo.Arguments{Parameters: []argo.Parameter{
			{Name: launch.TokenParameter, Description: argo.AnyStringPtr("The digest and the plan, as DIGEST/PLAN.")},
			{Name: launch.RequestParameter, Description: argo.AnyStringPtr("What is to be approved, and why.")},
		}},
		Templates: []argo.Template{argoWrapper("main", form), form},
	}
	template := workflowTemplate(launch.ApprovalPipeline, "Approve an upgrade", "A rollout starts this when it needs a person's approval. Do not submit it yourself.", spec)
	return []manifest{file("pipelines", "argo", launch.ApprovalPipeline, template)}
}
