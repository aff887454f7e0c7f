// Package hook runs a profile's lifecycle Jobs and a chart's hooks, each once per run ID.
package hook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
)

const (
	// markAnnotation tells the object that this run made for this event from an earlier one of the same name.
	markAnnotation = "belay/hook"
	// ttlAnnotation holds a Job's time to live until its outcome is in the journal, so that it cannot vanish unseen.
	ttlAnnotation = "belay/ttl"
	ttlField      = "ttlSecondsAfterFinished"
)

// Journal remembers, for one run and across its retries, what has happened.
type Journal interface {
	Done(key string) bool
	MarkDone(ctx context.Context, key string) error
}

// execution is one hook object at one event of one run.
type execution struct {
	client  *kube.Client
	journal Journal
	run     string
	event   string
	object  *unstructured.Unstructured
	timeout time.Duration
	// replaces allows deleting an earlier object of the same name.
	replaces bool
}

func (e execution) ref() kube.Ref { return kube.RefOf(e.object) }

func (e execution) key(fact string) string { return e.event + "/" + e.ref().Identity() + "/" + fact }

func (e execution) owns(live *unstructured.Unstructured) bool {
	return live != nil && live.GetAnnotations()[kube.RunAnnotation] == e.run && live.GetAnnotations()[markAnnotation] == e.event
}

// once creates the object unless an earlier attempt did, waits for its outcome, and records that.
func (e execution) once(ctx context.Context) error {
	var outcome error
	switch {
	case e.journal.Done(e.key("succeeded")):
	case e.journal.Done(e.key("failed")):
		outcome = &Failure{Cause: errors.New("it failed earlier in this run; start a new run to try it again"), Logs: e.logs(ctx)}
	default:
		if err := e.start(ctx); err != nil {
			return err
		}
		outcome = e.await(ctx)
		fact := "succeeded"
		if errors.As(outcome, new(*Failure)) {
			fact = "failed"
		} else if outcome != nil {
			return outcome
		}
		if err := e.journal.MarkDone(ctx, e.key(fact)); err != nil {
			return errors.Join(outcome, err)
		}
	}
	return errors.Join(outcome, e.release(ctx))
}

func (e execution) start(ctx context.Context) error {
	if e.journal.Done(e.key("started")) {
		return nil
	}
	slog.Info(fmt.Sprintf("Running %s hook %s", e.event, e.ref()))
	earlier, err := e.client.Find(ctx, e.ref())
	if err != nil {
		return err
	}
	if earlier != nil && !e.owns(earlier) && e.replaces {
		if err := Remove(ctx, e.client, earlier, e.timeout); err != nil {
			return err
		}
	}
	api, err := e.client.Objects(ctx, e.ref())
	if err != nil {
		return err
	}
	err = e.client.Settle(ctx, func(ctx context.Context) error {
		switch live, err := api.Find(ctx, e.ref().Name); {
		case err != nil || e.owns(live) || live != nil && isCRD(live):
			return err
		case live != nil:
			return errors.New("an object of that name already exists")
		}
		_, err := api.Create(ctx, e.marked(), kube.Write{})
		return err
	})
	if err != nil || !runsToCompletion(e.object) {
		return err
	}
	return e.journal.MarkDone(ctx, e.key("started"))
}

func (e execution) marked() *unstructured.Unstructured {
	object := e.object.DeepCopy()
	meta := metav1.ObjectMeta{Annotations: object.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&meta, kube.RunAnnotation, e.run)
	metav1.SetMetaDataAnnotation(&meta, markAnnotation, e.event)
	if ttl, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", ttlField); ttl != nil && isJob(object) {
		meta.Annotations[ttlAnnotation] = fmt.Sprint(ttl)
		unstructured.RemoveNestedField(object.Object, "spec", ttlField)
	}
	object.SetAnnotations(meta.Annotations)
	return object
}

// release follows a recorded outcome. A Job gets its time to live back, and one that Belay gave up on is stopped,
// so that it cannot start in the middle of the rollback.
func (e execution) release(ctx context.Context) error {
	if !runsToCompletion(e.object) {
		return nil
	}
	api, err := e.client.Objects(ctx, e.ref())
	if err != nil {
		return err
	}
	return e.client.Settle(ctx, func(ctx context.Context) error {
		live, err := api.Find(ctx, e.ref().Name)
		if err != nil || !e.owns(live) || live.GetDeletionTimestamp() != nil {
			return err
		}
		if finished, _ := outcomeOf(live); !finished {
			return api.Delete(ctx, live.GetName(), *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
		}
		ttl, held := live.GetAnnotations()[ttlAnnotation]
		if !held {
			return nil
		}
		seconds, _ := strconv.ParseFloat(ttl, 64)
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}},"spec":{%q:%d}}`, ttlAnnotation, ttlField, int32(seconds))
		_, err = api.Patch(ctx, live.GetName(), types.MergePatchType, patch, kube.Write{})
		return err
	})
}

func isCRD(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Group == kube.CRDs.Group && object.GetKind() == "CustomResourceDefinition"
}

func isJob(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Group == kube.Jobs.Group && object.GetKind() == "Job"
}

func runsToCompletion(object *unstructured.Unstructured) bool {
	return isJob(object) || object.GetAPIVersion() == "v1" && object.GetKind() == "Pod"
}
