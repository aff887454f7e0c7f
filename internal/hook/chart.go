package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"belay/internal/kube"
	"belay/internal/release"
)

// Helm's delete policies. A hook that names none has the first.
const (
	onSuccess = "hook-succeeded"
	onFailure = "hook-failed"
)

// RunChartHooks runs the chart's hooks for one event as Helm does: by weight and name, waiting for each Job and Pod,
// and deleting by their policies. Unlike Helm it repeats none on a retry, and leaves an existing CRD as it is.
// The error of a hook that failed wraps a *Failure, which holds its log.
func RunChartHooks(ctx context.Context, c *kube.Client, journal Journal, run, event string, hooks []release.Hook, timeout time.Duration) error {
	var disposable []execution
	var failure error
	for _, hook := range due(hooks, event) {
		e := execution{
			client: c, journal: journal, run: run, event: event, object: hook.Object, timeout: timeout,
			replaces: hook.Replaces(),
		}
		policy := onSuccess
		if err := e.once(ctx); err != nil {
			policy, failure = onFailure, fmt.Errorf("%s hook %s: %w", event, e.ref(), err)
			// A hook without a recorded outcome may still be running, and needs the hooks before it.
			if !journal.Done(e.key("failed")) {
				return failure
			}
		}
		if slices.Contains(hook.DeletePolicies, policy) {
			disposable = append(disposable, e)
		}
		if failure != nil {
			break
		}
	}
	for _, e := range slices.Backward(disposable) {
		live, err := c.Find(ctx, e.ref())
		if e.owns(live) {
			err = Remove(ctx, c, live, timeout)
		}
		if err != nil {
			return errors.Join(failure, err)
		}
	}
	return failure
}

func due(hooks []release.Hook, event string) []release.Hook {
	hooks = slices.DeleteFunc(slices.Clone(hooks), func(h release.Hook) bool { return !slices.Contains(h.Events, event) })
	slices.SortStableFunc(hooks, func(a, b release.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	return hooks
}
