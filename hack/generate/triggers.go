package main

import (
	"fmt"
	"slices"

	argo "github.com/argoproj/argo-workflows/v3/pkg/apis/workflow/v1alpha1"
	tekton "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

const (
	triggerAccount = "belay-trigger"
	scheduleName   = "belay-schedule"
	hourly         = "17 * * * *"
	webhookName    = "belay-github"

	// An event gives the rollout nothing but a repository's name, which must look like one.
	repositoryPattern = `^[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+$`
	releaseActions    = `["published", "released"]`
)

// triggerManifests are installed apart from the rest, since with them Belay upgrades operators unasked.
func triggerManifests() []manifest {
	return []manifest{
		file("pipelines", "tekton/triggers", "account", tektonTriggerAccount()...),
		file("pipelines", "tekton/triggers", "schedule", tektonSchedule()),
		file("pipelines", "tekton/triggers", "webhook", tektonWebhook()...),
		file("pipelines", "argo/triggers", "schedule", argoSchedule()),
		file("pipelines", "argo/triggers", "webhook", argoWebhook()...),
	}
}

func homeMeta(name string) metav1.ObjectMeta {
	meta := objectMeta(name)
	meta.Namespace = homeNamespace
	return meta
}

func homeAccount(name string) *corev1.ServiceAccount {
	account := serviceAccount(name)
	account.Namespace = homeNamespace
	return account
}

// tektonTriggerAccount does without the roles that Triggers ships, which read every Secret of the cluster.
func tektonTriggerAccount() []object {
	reads := []string{"get", "list", "watch"}
	return slices.Concat(
		[]object{
			homeAccount(triggerAccount),
			clusterRole(triggerAccount, rule(triggersAPI.Group, []string{"clustertriggerbindings", "clusterinterceptors"}, reads...)),
			clusterRoleBinding(triggerAccount),
		},
		role(homeNamespace, triggerAccount, triggerAccount,
			rule(triggersAPI.Group, []string{"eventlisteners", "triggerbindings", "interceptors", "triggertemplates", "triggers"}, reads...),
			rule("", []string{"configmaps"}, reads...),
			rule("", []string{"events"}, "create", "patch"),
			rule(tekton.SchemeGroupVersion.Group, []string{"pipelineruns"}, "create", "get", "list", "delete"),
		),
	)
}

func tektonSchedule() *batchv1.CronJob {
	submit := stepTask(settings.Rollout).containers(tektonReference, "")[0]
	submit.VolumeMounts = nil
	submit.Env = []corev1.EnvVar{
		{Name: "BELAY_SUBMIT", Value: "true"},
		{Name: "BELAY_TRIGGER", Value: settings.BySchedule},
		{Name: "BELAY_RUN", ValueFrom: podField("metadata.labels['" + batchv1.JobNameLabel + "']")},
		{Name: "BELAY_HOME_NAMESPACE", ValueFrom: podField(podFields["BELAY_HOME_NAMESPACE"])},
	}
	pod := corev1.PodSpec{ServiceAccountName: triggerAccount, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{submit}}
	return &batchv1.CronJob{
		TypeMeta:   typeMeta(batchv1.SchemeGroupVersion, "CronJob"),
		ObjectMeta: homeMeta(scheduleName),
		Spec: batchv1.CronJobSpec{
			Schedule: hourly, ConcurrencyPolicy: batchv1.ForbidConcurrent,
			JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{ActiveDeadlineSeconds: new(int64(600)), Template: corev1.PodTemplateSpec{Spec: pod}}},
		},
	}
}

// argoSchedule lets its runs overlap: one that waits days for an approval must not hold up other operators, and a Lease keeps two off the same one.
func argoSchedule() *argo.CronWorkflow {
	kept := new(int32(launch.KeptScheduled))
	return &argo.CronWorkflow{
		TypeMeta:   typeMeta(argo.SchemeGroupVersion, "CronWorkflow"),
		ObjectMeta: homeMeta(scheduleName),
		Spec: argo.CronWorkflowSpec{
			Schedules: []string{hourly}, ConcurrencyPolicy: argo.AllowConcurrent, SuccessfulJobsHistoryLimit: kept, FailedJobsHistoryLimit: kept,
			WorkflowSpec: argo.WorkflowSpec{
				WorkflowTemplateRef: &argo.WorkflowTemplateRef{Name: launch.RolloutPipeline},
				Arguments:           argo.Arguments{Parameters: []argo.Parameter{{Name: "trigger", Value: argo.AnyStringPtr(settings.BySchedule)}}},
			},
		},
	}
}

// argoWebhook has the account that Argo's server acts as, once it has checked an event's signature.
func argoWebhook() []object {
	token := &corev1.Secret{
		TypeMeta: typeMeta(corev1.SchemeGroupVersion, "Secret"), ObjectMeta: homeMeta(triggerAccount + ".service-account-token"), Type: corev1.SecretTypeServiceAccountToken,
	}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: triggerAccount}
	fromEvent := func(name, expression string) argo.Parameter {
		return argo.Parameter{Name: name, ValueFrom: &argo.ValueFrom{Event: expression}}
	}
	binding := &argo.WorkflowEventBinding{
		TypeMeta:   typeMeta(argo.SchemeGroupVersion, "WorkflowEventBinding"),
		ObjectMeta: homeMeta(webhookName),
		Spec: argo.WorkflowEventBindingSpec{
			Event: argo.Event{Selector: fmt.Sprintf(
				`discriminator == "github" && metadata["x-github-event"] == ["release"] && payload.action in %s && payload.repository.full_name matches %q`,
				releaseActions, repositoryPattern)},
			Submit: &argo.Submit{
				WorkflowTemplateRef: argo.WorkflowTemplateRef{Name: launch.RolloutPipeline},
				Arguments: &argo.Arguments{Parameters: []argo.Parameter{
					fromEvent("repository", "payload.repository.full_name"), fromEvent("trigger", fmt.Sprintf("%q", settings.ByEvent)),
				}},
			},
		},
	}
	group := argo.SchemeGroupVersion.Group
	return append([]object{homeAccount(triggerAccount), token, binding}, role(homeNamespace, triggerAccount+"-argo", triggerAccount,
		rule(group, []string{"workfloweventbindings"}, "list"),
		rule(group, []string{"workflowtemplates"}, "get"),
		rule(group, []string{"workflows"}, "create"),
	)...)
}
