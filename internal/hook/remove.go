package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
)

// ErrLingers means that a deleted object did not go away.
var ErrLingers = errors.New("still there")

// Remove deletes this very object and waits until it is gone. It never deletes a CRD.
func Remove(ctx context.Context, c *kube.Client, object *unstructured.Unstructured, timeout time.Duration) error {
	if isCRD(object) {
		return nil
	}
	ref := kube.RefOf(object)
	api, err := c.Objects(ctx, ref)
	if err != nil {
		return err
	}
	err = c.Settle(ctx, func(ctx context.Context) error {
		live, err := api.Find(ctx, ref.Name)
		if err != nil || live == nil || live.GetUID() != object.GetUID() || live.GetDeletionTimestamp() != nil {
			return err
		}
		return api.Delete(ctx, ref.Name, *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
	})
	if err != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	finalizers := object.GetFinalizers()
	err = api.Await(waiting, kube.Named(ref.Name), func(live []*unstructured.Unstructured) (bool, error) {
		if len(live) == 0 || live[0].GetUID() != object.GetUID() {
			return true, nil
		}
		finalizers = live[0].GetFinalizers()
		return false, nil
	})
	if err != nil && waiting.Err() != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("%s is %w %s after its deletion, with finalizers %q", ref, ErrLingers, timeout, finalizers))
	}
	return err
}
