package launch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/home"
	"belay/internal/kube"
)

// run is a PipelineRun or a Workflow. The engines' own types would add their controllers' libraries to the binary.
type run = unstructured.Unstructured

// dialect is all that differs between the engines' runs.
type dialect interface {
	resource() schema.GroupVersionResource
	// compose makes a child, which runs as its parent does.
	compose(child Child, parent *run) *run
	// finished also returns the engine's word on a run that failed.
	finished(r *run) (done bool, failure string)
	stopping(r *run) bool
	// gracefulStop is the merge patch that stops a run and lets its rollback happen.
	gracefulStop() string
	deadline(r *run) time.Time
	podLabel() string
}

// engine starts children beside the run that the step is part of.
type engine struct {
	dialect
	home   home.Home
	runs   kube.API[run]
	parent *run
	key    string
}

func openEngine(ctx context.Context, h home.Home, d dialect, parent, key string) (*engine, error) {
	e := &engine{dialect: d, home: h, runs: kube.For[run](h.Client, d.resource(), h.Namespace), key: key}
	var err error
	if e.parent, err = e.runs.Get(ctx, parent); err != nil {
		return nil, fmt.Errorf("reading the rollout's own run: %w", err)
	}
	return e, nil
}

func (e *engine) Deadline() time.Time { return e.deadline(e.parent) }

func (e *engine) owners() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: e.parent.GetAPIVersion(), Kind: e.parent.GetKind(), Name: e.parent.GetName(), UID: e.parent.GetUID()}}
}

// Supervise tells a cancelled run from a pod that is merely being evicted: then the children go on, and the engine's retry finds them.
func (e *engine) Supervise(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	own := kube.Named(e.parent.GetName())
	go func() {
		if e.runs.Await(ctx, own, func(live []*run) (bool, error) { return e.cancelled(live), nil }) == nil {
			cancel(ErrCancelled)
		}
	}()
	err := work(ctx)
	if ctx.Err() == nil {
		return err
	}
	ctx, done := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer done()
	if live, err := e.runs.List(ctx, own); err != nil || !e.cancelled(live) {
		return Unknown("this pod was stopped. The stages that it started go on, and a retry takes them up")
	}
	return errors.Join(ErrCancelled, e.stop(ctx, kube.Selection{Labels: RolloutLabel + "=" + e.key}))
}

func (e *engine) cancelled(live []*run) bool {
	return len(live) == 0 || live[0].GetUID() != e.parent.GetUID() || live[0].GetDeletionTimestamp() != nil || e.stopping(live[0])
}

func (e *engine) stop(ctx context.Context, selection kube.Selection) error {
	return e.home.Client.Settle(ctx, func(ctx context.Context) error {
		return e.runs.Each(ctx, selection, func(child *run) error {
			if done, _ := e.finished(child); done || e.stopping(child) {
				return nil
			}
			slog.Info("Stopping " + child.GetName())
			return e.patch(ctx, child.GetName(), []byte(e.gracefulStop()))
		})
	})
}

func (e *engine) patch(ctx context.Context, name string, patch []byte) error {
	if _, err := e.runs.Patch(ctx, name, types.MergePatchType, patch, kube.Write{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// Run makes the parent a child's owner only once the child has ended. Deleting the parent would otherwise
// delete a stage in the middle of its work, and its rollback with it.
func (e *engine) Run(ctx context.Context, child Child) (Ending, error) {
	ended, err := e.complete(ctx, e.compose(child, e.parent))
	if err != nil {
		return Ending{}, err
	}
	if ended == nil {
		return Ending{Error: "it was deleted"}, nil
	}
	var ending Ending
	if _, failure := e.finished(ended); failure != "" {
		ending = e.lastWordsOf(ctx, child.Name)
		ending.Error = cmp.Or(ending.Error, failure)
	}
	adoption, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{OwnerReferences: e.owners()}})
	if err != nil {
		return ending, err
	}
	return ending, e.home.Client.Settle(ctx, func(ctx context.Context) error { return e.patch(ctx, child.Name, adoption) })
}

func (e *engine) Exists(ctx context.Context, child Child) (bool, error) {
	live, err := e.runs.Find(ctx, child.Name)
	return live != nil, err
}

// complete creates a run unless it exists, and returns it once it has ended, or nil if it was deleted.
func (e *engine) complete(ctx context.Context, wanted *run) (ended *run, err error) {
	label(wanted, map[string]string{RolloutLabel: e.key})
	if err := create(ctx, e.home.Client, e.runs, wanted.GetName(), wanted); err != nil {
		return nil, fmt.Errorf("starting %s %s: %w", wanted.GetKind(), wanted.GetName(), err)
	}
	err = e.runs.Await(ctx, kube.Named(wanted.GetName()), func(live []*run) (bool, error) {
		if len(live) == 0 {
			return true, nil
		}
		done, _ := e.finished(live[0])
		if done {
			ended = live[0]
		}
		return done, nil
	})
	return ended, err
}

// lastWordsOf reads why a child failed from its pods, since a step that fails before the record is opened says it nowhere else.
func (e *engine) lastWordsOf(ctx context.Context, child string) Ending {
	pods := kube.For[corev1.Pod](e.home.Client.WithPatience(0), kube.Pods, e.home.Namespace)
	// The pods may be gone, and then the engine's own word has to do.
	all, _ := pods.List(ctx, kube.Selection{Labels: e.podLabel() + "=" + child})
	slices.SortFunc(all, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pod := range all {
		for _, container := range pod.Spec.Containers {
			query := url.Values{"container": {container.Name}, "tailLines": {"10"}, "limitBytes": {"4000000"}}
			log, _ := e.home.Client.WithPatience(0).Do(ctx, kube.Request{Path: pods.Path(pod.Name, "log"), Query: query})
			if ending := endingIn(string(log)); ending.Error != "" {
				return ending
			}
		}
	}
	return Ending{}
}

func create[T any](ctx context.Context, c *kube.Client, api kube.API[T], name string, object *T) error {
	return c.Settle(ctx, func(ctx context.Context) error {
		live, err := api.Find(ctx, name)
		if live == nil && err == nil {
			_, err = api.Create(ctx, object, kube.Write{})
		}
		return err
	})
}

func newRun(resource schema.GroupVersionResource, kind string, child Child, spec map[string]any) *run {
	r := &run{Object: map[string]any{"spec": spec}}
	r.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	r.SetName(child.Name)
	r.SetLabels(child.Labels)
	return r
}

func label(object metav1.Object, more map[string]string) {
	labels := map[string]string{}
	maps.Copy(labels, object.GetLabels())
	maps.Copy(labels, more)
	object.SetLabels(labels)
}

// parameters lists names and values as both engines do.
func parameters(child Child) []any {
	var list []any
	for _, name := range slices.Sorted(maps.Keys(child.Params)) {
		if value := child.Params[name]; value != "" {
			list = append(list, map[string]any{"name": name, "value": value})
		}
	}
	return list
}

// text returns a field of a run, or nothing if it is not set.
func text(object map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(object, path...)
	return value
}

// item returns the entry of a list whose key has a value, or nil.
func item(r *run, key, value string, path ...string) map[string]any {
	list, _, _ := unstructured.NestedSlice(r.Object, path...)
	for _, entry := range list {
		if fields, ok := entry.(map[string]any); ok && fields[key] == value {
			return fields
		}
	}
	return nil
}
