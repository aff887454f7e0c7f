package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/hook"
	"belay/internal/kube"
)

// cleanupWait is short, since a deletion that has been asked for completes without Belay.
const cleanupWait = 10 * time.Second

// Cleanup deletes the canaries, check Jobs and chart tests that Belay made for this release, in this run or a dead one.
// It touches no other object, and removes no finalizer. If one holds an object back, the error matches hook.ErrLingers.
func Cleanup(ctx context.Context, c *kube.Client, s Subject) error {
	var errs []error
	wait := min(cleanupWait, s.Timeout)
	for _, check := range s.Checks {
		k := checker{Check: check, client: c, subject: s}
		if check.Canary != nil {
			errs = append(errs, k.dropCanary(ctx, wait))
		}
		errs = append(errs, k.dropHooks(ctx, wait))
		if check.HelmTest != nil {
			errs = append(errs, dropOtherTests(ctx, c, s, wait))
		}
	}
	return errors.Join(errs...)
}

// dropOtherTests finds the running tests of the chart's other version, whose names the subject does not know.
func dropOtherTests(ctx context.Context, c *kube.Client, s Subject, wait time.Duration) error {
	for _, resource := range []schema.GroupVersionResource{kube.Jobs, kube.Pods} {
		err := kube.For[unstructured.Unstructured](c, resource, s.Namespace).Each(ctx, kube.Selection{Labels: checkLabel + "=" + s.mark()},
			func(live *unstructured.Unstructured) error { return hook.Remove(ctx, c, live, wait) })
		if err != nil {
			return fmt.Errorf("removing the chart's tests: %w", err)
		}
	}
	return nil
}
