package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/profile"
)

const (
	// Account is the service account of the runs that triggers start.
	Account = "belay"
	// KeptScheduled is how many finished runs of the schedule are kept.
	KeptScheduled = 10
)

type tekton struct{}

func (tekton) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "tekton.dev", Version: "v1", Resource: "pipelineruns"}
}

func (t tekton) compose(child Child, parent *run) *run {
	template, _, _ := unstructured.NestedMap(parent.Object, "spec", "taskRunTemplate")
	if child.Account != "" {
		template = profile.Layered(template, map[string]any{"serviceAccountName": child.Account})
	}
	// Past the default of an hour, Tekton would end a stage and skip its rollback.
	return t.pipelineRun(child, template, map[string]any{"pipeline": "8h", "tasks": "6h"})
}

func (t tekton) pipelineRun(child Child, template, timeouts map[string]any) *run {
	return newRun(t.resource(), "PipelineRun", child, map[string]any{
		"pipelineRef": map[string]any{"name": child.Pipeline}, "params": parameters(child), "taskRunTemplate": template, "timeouts": timeouts,
	})
}

func (tekton) finished(r *run) (bool, string) {
	condition := item(r, "type", "Succeeded", "status", "conditions")
	if text(condition, "status") == "False" {
		return true, text(condition, "reason") + ": " + text(condition, "message")
	}
	return text(condition, "status") == "True", ""
}

// stopping is false for a run that a queue holds back, which is said in the same field.
func (tekton) stopping(r *run) bool {
	return !slices.Contains([]string{"", "PipelineRunPending"}, text(r.Object, "spec", "status"))
}

func (tekton) gracefulStop() string { return `{"spec": {"status": "CancelledRunFinally"}}` }
func (tekton) podLabel() string     { return "tekton.dev/pipelineRun" }

func (tekton) deadline(r *run) time.Time {
	// Tekton's webhook has filled in the default, and a timeout that is not set reads as none.
	tasks, _ := time.ParseDuration(text(r.Object, "spec", "timeouts", "tasks"))
	whole, _ := time.ParseDuration(text(r.Object, "spec", "timeouts", "pipeline"))
	if finally, _ := time.ParseDuration(text(r.Object, "spec", "timeouts", "finally")); whole > finally {
		whole -= finally
	}
	return deadlineAfter(r, text(r.Object, "status", "startTime"), cmp.Or(tasks, whole))
}

func deadlineAfter(r *run, started string, limit time.Duration) time.Time {
	if limit == 0 {
		return time.Time{}
	}
	start, err := time.Parse(time.RFC3339, started)
	if err != nil {
		start = r.GetCreationTimestamp().Time
	}
	return start.Add(limit)
}

// tektonLauncher asks through ConfigMaps, since Tekton has no way to pause a run.
type tektonLauncher struct {
	*engine
	requests
}

func (l tektonLauncher) Supervise(ctx context.Context, work func(context.Context) error) error {
	err := l.engine.Supervise(ctx, work)
	if errors.Is(err, ErrCancelled) {
		return errors.Join(err, l.withdrawAll(ctx))
	}
	return err
}

// Submit starts a rollout on Tekton, with no timeout. Since Tekton keeps finished runs for ever, it removes the trigger's oldest.
func Submit(ctx context.Context, h home.Home, rollout Child) error {
	var t tekton
	runs := kube.For[run](h.Client, t.resource(), h.Namespace)
	wanted := t.pipelineRun(rollout, map[string]any{"serviceAccountName": Account}, map[string]any{"pipeline": "0s"})
	if err := create(ctx, h.Client, runs, rollout.Name, wanted); err != nil {
		return fmt.Errorf("starting PipelineRun %s: %w", rollout.Name, err)
	}
	earlier, err := runs.List(ctx, kube.Selection{Labels: TriggerLabel + "=" + rollout.Labels[TriggerLabel]})
	if err != nil {
		return err
	}
	earlier = slices.DeleteFunc(earlier, func(r *run) bool { done, _ := t.finished(r); return !done })
	slices.SortFunc(earlier, func(a, b *run) int { return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time) })
	for _, old := range earlier[min(KeptScheduled, len(earlier)):] {
		if err := h.Client.Settle(ctx, func(ctx context.Context) error { return runs.Delete(ctx, old.GetName(), metav1.DeleteOptions{}) }); err != nil {
			return err
		}
	}
	return nil
}
