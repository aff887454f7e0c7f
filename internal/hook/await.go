package hook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"belay/internal/kube"
	"belay/internal/workload/pod"
)

// Failure is a hook that ran and did not succeed, as opposed to one that Belay could not start or watch.
type Failure struct {
	Cause error
	Logs  []pod.Log
}

// Error gives the cause, then the logs.
func (f *Failure) Error() string {
	lines := []string{f.Cause.Error()}
	for _, log := range f.Logs {
		lines = append(lines, log.String())
	}
	return strings.Join(lines, "\n")
}

// await waits for a Job or a Pod to finish. Anything else is done once it exists.
func (e execution) await(ctx context.Context) error {
	if !runsToCompletion(e.object) {
		return nil
	}
	api, err := e.client.Objects(ctx, e.ref())
	if err != nil {
		return err
	}
	var podWatch sync.WaitGroup
	defer podWatch.Wait()
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	timeout := &Failure{Cause: fmt.Errorf("it did not finish within %s", e.timeout)}
	defer time.AfterFunc(e.timeout, func() { stop(timeout) }).Stop()

	var seen *unstructured.Unstructured
	err = api.Await(waiting, kube.Named(e.ref().Name), func(live []*unstructured.Unstructured) (bool, error) {
		if len(live) == 0 || !e.owns(live[0]) {
			return true, &Failure{Cause: errors.New("it was deleted before its outcome was seen, and is not run twice")}
		}
		if seen == nil {
			podWatch.Go(func() { e.watchPulls(waiting, live[0], stop) })
		}
		seen = live[0]
		finished, cause := outcomeOf(seen)
		if cause != nil {
			return true, &Failure{Cause: cause}
		}
		return finished, nil
	})
	if failure, failed := errors.AsType[*Failure](err); failed {
		failure.Logs = e.logs(ctx)
		// A Job whose pods are refused says why only in its events.
		if len(failure.Logs) == 0 && seen != nil {
			for _, warning := range pod.Warnings(ctx, e.client, seen.GetNamespace(), seen.GetUID()) {
				failure.Cause = fmt.Errorf("%w; %s", failure.Cause, warning)
			}
		}
	}
	return err
}

// watchPulls ends the wait as soon as an image cannot be had. If the watch is refused, the timeout ends it.
func (e execution) watchPulls(ctx context.Context, live *unstructured.Unstructured, stop context.CancelCauseFunc) {
	_ = kube.For[corev1.Pod](e.client, kube.Pods, live.GetNamespace()).Await(ctx, podsOf(live), func(pods []*corev1.Pod) (bool, error) {
		for _, p := range pods {
			if err := pod.Unpullable(p, time.Now()); err != nil {
				stop(&Failure{Cause: err})
				return true, nil
			}
		}
		return false, nil
	})
}

// logs gathers what it can of the hook's pods, the latest first.
func (e execution) logs(ctx context.Context) []pod.Log {
	live, _ := e.client.Find(ctx, e.ref())
	if !e.owns(live) {
		return nil
	}
	pods, _ := kube.For[corev1.Pod](e.client, kube.Pods, live.GetNamespace()).List(ctx, podsOf(live))
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pod.Explain(ctx, e.client, pods)
}

func podsOf(live *unstructured.Unstructured) kube.Selection {
	if !isJob(live) {
		return kube.Named(live.GetName())
	}
	selector, _, _ := unstructured.NestedStringMap(live.Object, "spec", "selector", "matchLabels")
	return kube.Selection{Labels: labels.Set(selector).String()}
}

// outcomeOf reads a Job's conditions or a Pod's phase.
func outcomeOf(live *unstructured.Unstructured) (finished bool, failure error) {
	if !isJob(live) {
		phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
		if phase == string(corev1.PodFailed) {
			return true, errors.New("its pod failed")
		}
		return phase == string(corev1.PodSucceeded), nil
	}
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		switch {
		case condition["status"] != string(corev1.ConditionTrue):
		case condition["type"] == string(batchv1.JobComplete):
			return true, nil
		case condition["type"] == string(batchv1.JobFailed):
			return true, fmt.Errorf("it failed: %v", condition["reason"])
		}
	}
	return false, nil
}
