package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/hook"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/workload/pod"
)

const (
	canaryLabel = "belay/canary"
	// partingTime is for asking for a deletion on the way out. It fits into a pod's grace period.
	partingTime = 5 * time.Second
)

// canary returns the object to create. Its status is dropped, since only the operator's word counts.
func (s Subject) canary(check profile.Check) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(check.Canary.Object)}
	delete(object.Object, "status")
	object.SetNamespace(cmp.Or(object.GetNamespace(), s.Namespace))
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{canaryLabel: s.mark()}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{kube.RunAnnotation: s.Run}))
	return object
}

// findCanary returns the live canary, or nil. Any other object of its name is bad input.
func (k checker) findCanary(ctx context.Context) (*unstructured.Unstructured, error) {
	live, err := k.client.Find(ctx, kube.RefOf(k.subject.canary(k.Check)))
	if live == nil || err != nil {
		return nil, err
	}
	if live.GetLabels()[canaryLabel] != k.subject.mark() {
		return nil, fault.BadInput("%s exists, and Belay did not create it for this release: give the canary another name", kube.RefOf(live))
	}
	return live, nil
}

func (k checker) runCanary(ctx context.Context) (string, error) {
	until, err := compile(k.Canary.Until)
	if err != nil {
		return "", fault.BadInput("until: %w", err)
	}
	earlier, err := k.findCanary(ctx)
	if err != nil {
		return "", err
	}
	if earlier != nil {
		if err := k.removeCanary(ctx, earlier); err != nil {
			return "", fmt.Errorf("the operator does not remove the canary that was made before it: %w", err)
		}
	}
	live, err := k.raiseCanary(ctx, until)
	if err != nil {
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
		defer cancel()
		if err := k.dropCanary(parting, 0); err != nil && !errors.Is(err, hook.ErrLingers) {
			slog.Warn("The canary is left for the next step to remove: " + err.Error())
		}
		return "", err
	}
	if k.occasion == before {
		return kube.RefOf(live).String() + " was created and met its condition", nil
	}
	return kube.RefOf(live).String() + " was created, met its condition and was removed", k.removeCanary(ctx, live)
}

// raiseCanary creates the canary and waits for its condition.
func (k checker) raiseCanary(ctx context.Context, until condition) (*unstructured.Unstructured, error) {
	object := k.subject.canary(k.Check)
	ref := kube.RefOf(object)
	api, err := k.client.Objects(ctx, ref)
	if err == nil {
		err = k.secrets().drop(ctx)
	}
	if err == nil {
		err = k.secrets().noteAbsent(ctx, object)
	}
	if err != nil {
		return nil, err
	}
	var live *unstructured.Unstructured
	err = k.client.WithPatience(k.limit()).Settle(ctx, func(ctx context.Context) (err error) {
		if live, err = k.findCanary(ctx); live == nil && err == nil {
			live, err = api.Create(ctx, object, kube.Write{})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", ref, err)
	}
	waiting, cancel := context.WithTimeout(ctx, k.limit())
	defer cancel()
	unmet := cmp.Or(until.unmet(live.Object), errors.New("it could not be read"))
	err = api.Await(waiting, kube.Named(ref.Name), func(found []*unstructured.Unstructured) (bool, error) {
		if len(found) == 0 || found[0].GetUID() != live.GetUID() {
			return true, fmt.Errorf("%s was deleted before it met its condition", ref)
		}
		live = found[0]
		unmet = until.unmet(live.Object)
		return unmet == nil, nil
	})
	if err == nil || waiting.Err() == nil || ctx.Err() != nil {
		return live, err
	}
	clues := pod.Warnings(ctx, k.client.WithPatience(0), live.GetNamespace(), live.GetUID())
	if _, sign := healthOf(&customResource{Status: live.Object["status"]}); sign != "" {
		clues = append(clues, sign)
	}
	return nil, fmt.Errorf("%s did not meet its condition within %s: %s", live.GetKind()+" "+live.GetName(), k.limit(), strings.Join(append([]string{unmet.Error()}, clues...), "; "))
}

// removeCanary waits until the operator has let the canary go. Under the new version one that stays is a fault,
// and the old version gets its turn in the rollback. Under the old version nobody else will come, so Belay lets it go.
func (k checker) removeCanary(ctx context.Context, live *unstructured.Unstructured) error {
	err := k.deleteCanary(ctx, live, k.limitForRemoval())
	if !errors.Is(err, hook.ErrLingers) || !k.subject.Returning && k.occasion != before {
		return err
	}
	ref := kube.RefOf(live)
	released := finding.Warn(finding.CanaryReleased, k.Name, ref.String(), "Belay removed the finalizers from its canary: "+err.Error(),
		"Remove by hand anything that was made for the canary outside the cluster.")
	err = k.client.Settle(ctx, func(ctx context.Context) error {
		stuck, err := k.findCanary(ctx)
		if stuck == nil || err != nil {
			return err
		}
		api, err := k.client.Objects(ctx, kube.RefOf(stuck))
		if err == nil {
			patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"finalizers":null}}`, stuck.GetResourceVersion())
			_, err = api.Patch(ctx, ref.Name, types.MergePatchType, patch, kube.Write{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("releasing %s: %w", ref, err)
	}
	slog.Warn(released.Message)
	if k.find != nil {
		k.find(released)
	}
	return k.deleteCanary(ctx, live, k.limitForRemoval())
}

func (k checker) limitForRemoval() time.Duration {
	if k.subject.Returning {
		return cmp.Or(k.Timeout.Duration, min(briefWait, k.subject.Timeout))
	}
	return k.limit()
}

// dropCanary deletes the canary if there is one, and never another object of its name.
func (k checker) dropCanary(ctx context.Context, wait time.Duration) error {
	live, err := k.findCanary(ctx)
	if errors.Is(err, fault.ErrBadInput) {
		return nil
	}
	if err != nil {
		return err
	}
	if live == nil {
		return k.secrets().drop(ctx)
	}
	return k.deleteCanary(ctx, live, wait)
}

// deleteCanary also deletes the Secrets that were made for it. It claims them twice: in case it is killed, and in case the operator was still at work.
func (k checker) deleteCanary(ctx context.Context, live *unstructured.Unstructured, wait time.Duration) error {
	secrets := k.secrets()
	if err := secrets.claim(ctx, live); err != nil {
		return err
	}
	if err := hook.Remove(ctx, k.client, live, wait); err != nil {
		return err
	}
	if err := secrets.claim(ctx, live); err != nil {
		return err
	}
	return secrets.drop(ctx)
}
