package verify

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"belay/internal/hook"
	"belay/internal/kube"
	"belay/internal/release"
)

const checkLabel = "belay/check"

// scratchJournal lasts for one try, because a check that is run again must look again.
type scratchJournal map[string]bool

func (j scratchJournal) Done(key string) bool { return j[key] }

func (j scratchJournal) MarkDone(_ context.Context, key string) error {
	j[key] = true
	return nil
}

// hooks returns the objects that a job or helmTest check creates, labelled as Belay's.
func (k checker) hooks() []release.Hook {
	var hooks []release.Hook
	if k.Job != nil {
		job := hook.NewJob(*k.Job, k.Name, k.subject.mark(), k.subject.Namespace)
		hooks = append(hooks, release.Hook{Name: job.GetName(), Kind: job.GetKind(), Object: job, Events: []string{release.Test}})
	}
	for _, test := range k.subject.Tests {
		if k.HelmTest != nil && slices.Contains(test.Events, release.Test) && !slices.Contains(k.HelmTest.Skip, test.Name) {
			test.Object = test.Object.DeepCopy()
			hooks = append(hooks, test)
		}
	}
	for _, h := range hooks {
		h.Object.SetLabels(labels.Merge(h.Object.GetLabels(), labels.Set{checkLabel: k.subject.mark()}))
	}
	return hooks
}

// runPods runs a Job or the chart's tests, and removes them afterwards.
func (k checker) runPods(ctx context.Context) (string, error) {
	hooks := k.hooks()
	var ran []string
	for _, h := range hooks {
		if h.Kind == "Job" || h.Kind == "Pod" {
			ran = append(ran, h.Kind+" "+h.Name)
		}
	}
	if len(ran) == 0 {
		return "", errors.New("the chart has no test to run")
	}
	// What a killed attempt left must not count as this one's outcome.
	if err := k.dropHooks(ctx, k.limit()); err != nil {
		return "", err
	}
	err := hook.RunChartHooks(ctx, k.client, scratchJournal{}, k.subject.Run, release.Test, hooks, k.limit())
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
	defer cancel()
	if err := k.dropHooks(parting, 0); err != nil && !errors.Is(err, hook.ErrLingers) {
		slog.Warn("The check's objects are left for the next step to remove: " + err.Error())
	}
	return strings.Join(ran, ", ") + " succeeded", err
}

func (k checker) dropHooks(ctx context.Context, wait time.Duration) error {
	var errs []error
	for _, h := range slices.Backward(k.hooks()) {
		live, err := k.client.Find(ctx, kube.RefOf(h.Object))
		if err == nil && live != nil && live.GetLabels()[checkLabel] == k.subject.mark() {
			err = hook.Remove(ctx, k.client, live, wait)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
