package launch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
	"belay/internal/markdown"
)

// The parameters of the approval form, and its one output.
const (
	TokenParameter   = "token"
	RequestParameter = "request"
	AnswerParameter  = "answer"
)

// instanceLabel says which of several Argo controllers runs a workflow.
const instanceLabel = "workflows.argoproj.io/controller-instanceid"

type argo struct{}

func (argo) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "workflows"}
}

func (a argo) compose(child Child, parent *run) *run {
	spec := map[string]any{"workflowTemplateRef": map[string]any{"name": child.Pipeline}, "arguments": map[string]any{"parameters": parameters(child)}}
	for _, key := range []string{"serviceAccountName", "imagePullSecrets", "nodeSelector", "tolerations", "affinity"} {
		if value, set, _ := unstructured.NestedFieldCopy(parent.Object, "spec", key); set {
			spec[key] = value
		}
	}
	if child.Account != "" {
		spec["serviceAccountName"] = child.Account
	}
	r := newRun(a.resource(), "Workflow", child, spec)
	if instance := parent.GetLabels()[instanceLabel]; instance != "" {
		label(r, map[string]string{instanceLabel: instance})
	}
	return r
}

func (argo) finished(r *run) (bool, string) {
	phase := text(r.Object, "status", "phase")
	if slices.Contains([]string{"Failed", "Error"}, phase) {
		return true, cmp.Or(text(r.Object, "status", "message"), phase)
	}
	return phase == "Succeeded", ""
}

func (argo) stopping(r *run) bool { return text(r.Object, "spec", "shutdown") != "" }
func (argo) gracefulStop() string { return `{"spec": {"shutdown": "Stop"}}` }
func (argo) podLabel() string     { return "workflows.argoproj.io/workflow" }

func (argo) deadline(r *run) time.Time {
	own, _, _ := unstructured.NestedInt64(r.Object, "spec", "activeDeadlineSeconds")
	inherited, _, _ := unstructured.NestedInt64(r.Object, "status", "storedWorkflowTemplateSpec", "activeDeadlineSeconds")
	return deadlineAfter(r, text(r.Object, "status", "startedAt"), time.Duration(cmp.Or(own, inherited))*time.Second)
}

// argoLauncher asks through a suspended workflow, which Argo's UI shows as a form.
type argoLauncher struct{ *engine }

// inert keeps Argo from reading a finding's text as one of its own variables.
var inert = strings.NewReplacer("{", "(", "}", ")")

func (l argoLauncher) Ask(ctx context.Context, q Question) (bool, error) {
	request := inert.Replace(q.Text)
	params := map[string]string{TokenParameter: q.Token, RequestParameter: request}
	form := l.compose(Child{Pipeline: ApprovalPipeline, Name: q.Name, Labels: q.Labels, Params: params}, l.parent)
	label(form, map[string]string{approvalLabel: "request"})
	form.SetOwnerReferences(l.owners())
	form.SetAnnotations(map[string]string{
		"workflows.argoproj.io/title":       inert.Replace(q.Title),
		"workflows.argoproj.io/description": markdown.Block(request),
	})
	slog.Info(fmt.Sprintf("To answer, open the workflow %s in Argo's UI, resume its one step, and choose %s or %s", q.Name, q.Token, Refusal))
	ended, err := l.complete(ctx, form)
	if ended == nil {
		return false, err
	}
	if text(ended.Object, "status", "phase") == "Error" {
		_, failure := l.finished(ended)
		return false, fmt.Errorf("the workflow %s could not ask for approval: %s", q.Name, failure)
	}
	answer := text(item(ended, "name", AnswerParameter, "status", "outputs", "parameters"), "value")
	return text(ended.Object, "status", "phase") == "Succeeded" && answer == q.Token, nil
}

func (l argoLauncher) Withdraw(ctx context.Context, q Question) error {
	return l.stop(ctx, kube.Named(q.Name))
}
