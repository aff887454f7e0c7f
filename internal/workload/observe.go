package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
	"belay/internal/workload/pod"
)

const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	// lookAgain serves the verdicts that come with time, of which no watch tells.
	lookAgain       = 2 * time.Second
	workloadsAtOnce = 8
)

var controllerRevisions = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "controllerrevisions"}

// State is one workload with its pods, as the cluster shows them now.
type State struct {
	Ref kube.Ref
	// New holds the pods of the current template, Kept the outdated ones that the controller leaves in place,
	// and Old the outdated ones that are to go and all that are terminating.
	New, Kept, Old []*corev1.Pod

	live       *workload // nil if it does not exist
	replicaSet string
}

// Pods returns the pods that are not terminating.
func (s State) Pods() []*corev1.Pod {
	return slices.DeleteFunc(slices.Concat(s.New, s.Kept, s.Old), func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })
}

// Serves reports whether the Service selects the workload's pods.
func (s State) Serves(service *corev1.Service) bool { return s.live != nil && s.live.serves(service) }

// Observe reads the workloads among the objects, and their pods.
func Observe(ctx context.Context, c *kube.Client, objects []*unstructured.Unstructured) ([]State, error) {
	workloads := slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool { return !isWorkload(object) })
	states := make([]State, len(workloads))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workloadsAtOnce)
	for i, object := range workloads {
		group.Go(func() (err error) {
			if states[i], err = observe(ctx, c, appsRef(object.GetKind(), object.GetNamespace(), object.GetName())); err != nil {
				return fmt.Errorf("reading %s: %w", kube.RefOf(object), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return states, nil
}

func observe(ctx context.Context, c *kube.Client, ref kube.Ref) (state State, err error) {
	state.Ref = ref
	if state.live, err = kube.For[workload](c, resources[ref.Kind], ref.Namespace).Find(ctx, ref.Name); state.live == nil || err != nil {
		return state, err
	}
	w := state.live
	label, hash := appsv1.ControllerRevisionHashLabelKey, w.Status.UpdateRevision
	switch w.Kind {
	case deployment:
		label = appsv1.DefaultDeploymentUniqueLabelKey
		hash, err = currentTemplateHash(ctx, c, w)
		state.replicaSet = w.Name + "-" + hash
	case daemonSet:
		hash, err = newestRevisionHash(ctx, c, w)
	}
	if err != nil {
		return state, err
	}
	err = kube.For[corev1.Pod](c, kube.Pods, w.Namespace).Each(ctx, w.selection(), func(p *corev1.Pod) error {
		p.ManagedFields = nil
		switch {
		case controllerOf(p) != ref || pod.Finished(p):
		case p.DeletionTimestamp == nil && p.Labels[label] == hash:
			state.New = append(state.New, p)
		case p.DeletionTimestamp == nil && w.keeps(p):
			state.Kept = append(state.Kept, p)
		default:
			state.Old = append(state.Old, p)
		}
		return nil
	})
	return state, err
}

func currentTemplateHash(ctx context.Context, c *kube.Client, w *workload) (hash string, err error) {
	// A paused Deployment keeps the revision of its old template.
	if w.Spec.Paused && w.updated() == 0 {
		return "", nil
	}
	err = kube.For[metav1.PartialObjectMetadata](c, kube.ReplicaSets, w.Namespace).Each(ctx, w.selection(), func(set *metav1.PartialObjectMetadata) error {
		if metav1.IsControlledBy(set, w) && set.Annotations[revisionAnnotation] == w.Annotations[revisionAnnotation] {
			hash = set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		}
		return nil
	})
	return hash, err
}

func newestRevisionHash(ctx context.Context, c *kube.Client, w *workload) (hash string, err error) {
	var newest int64
	err = kube.For[appsv1.ControllerRevision](c, controllerRevisions, w.Namespace).Each(ctx, w.selection(), func(revision *appsv1.ControllerRevision) error {
		if metav1.IsControlledBy(revision, w) && revision.Revision > newest {
			newest, hash = revision.Revision, revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		}
		return nil
	})
	return hash, err
}

// Follow calls done with the workloads' states, at first and after each change, until it returns true or an error.
// Watches only say when to look: each look reads a workload before its pods, so the two never disagree on what is new.
// A change to one of the given Leases brings a look too.
func Follow(ctx context.Context, c *kube.Client, objects []*unstructured.Unstructured, done func([]State) (bool, error), leases ...kube.Ref) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := make(chan struct{}, 1)
	watch := func(resource schema.GroupVersionResource, namespace string, selection kube.Selection) {
		// If a watch is refused, the timer still brings the next look.
		_ = kube.For[metav1.PartialObjectMetadata](c, resource, namespace).Await(ctx, selection, func([]*metav1.PartialObjectMetadata) (bool, error) {
			select {
			case changed <- struct{}{}:
			default:
			}
			return false, nil
		})
	}
	for first := true; ; first = false {
		began := time.Now()
		states, err := Observe(ctx, c, objects)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		// Resting as long as the look took keeps thousands of changing pods from flooding the API server.
		rested := time.After(time.Since(began))
		if finished, err := done(states); finished || err != nil {
			return err
		}
		for _, state := range states {
			if w := state.live; first && w != nil {
				watchers.Go(func() { watch(resources[w.Kind], w.Namespace, kube.Named(w.Name)) })
				watchers.Go(func() { watch(kube.Pods, w.Namespace, w.selection()) })
			}
		}
		for _, lease := range leases {
			watchers.Go(func() { watch(kube.Leases, lease.Namespace, kube.Named(lease.Name)) })
		}
		leases = nil
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-time.After(lookAgain):
		}
		<-rested
	}
}
