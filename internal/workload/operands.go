package workload

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/workload/pod"
)

// Operand is a workload that a custom resource owns, or the long-running pods that one owns directly.
type Operand struct {
	Ref kube.Ref
	// Owner is the custom resource.
	Owner types.UID
	Ready bool
	// Starts holds, for each pod, when it was created or a container of it last restarted.
	Starts []time.Time
}

// Runs reports whether the operand is ready and has pods. One that is scaled to zero is ready too.
func (o *Operand) Runs() bool { return o.Ready && len(o.Starts) > 0 }

// Operands finds, in every namespace, what custom resources of these kinds own.
func Operands(ctx context.Context, c *kube.Client, kinds map[schema.GroupKind]bool) (map[kube.Ref]*Operand, error) {
	operands := map[kube.Ref]*Operand{}
	if len(kinds) == 0 {
		return operands, nil
	}
	for kind, resource := range resources {
		err := kube.For[workload](c, resource, "").Each(ctx, kube.Selection{}, func(w *workload) error {
			if owner := ownerAmong(&w.ObjectMeta, kinds); owner != nil {
				w.Kind = kind // The items of a list name no kind.
				ref := w.ref()
				rolled := w.updated() >= w.desired() && int(w.Status.Replicas) <= w.desired() || w.hold() != ""
				operands[ref] = &Operand{Ref: ref, Owner: owner.UID, Ready: w.observed() && rolled && w.available() >= w.desired()}
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
	}
	err := kube.For[corev1.Pod](c, kube.Pods, "").Each(ctx, kube.Selection{Fields: "spec.restartPolicy=Always"}, func(p *corev1.Pod) error {
		if p.DeletionTimestamp != nil || pod.Finished(p) {
			return nil
		}
		ref := controllerOf(p)
		if owner := ownerAmong(&p.ObjectMeta, kinds); owner != nil {
			ref = kube.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: p.Namespace, Name: owner.Name}
			if operands[ref] == nil {
				operands[ref] = &Operand{Ref: ref, Owner: owner.UID, Ready: true}
			}
			operands[ref].Ready = operands[ref].Ready && pod.Ready(p)
		}
		if operand := operands[ref]; operand != nil {
			operand.Starts = append(operand.Starts, lastStart(p))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return operands, nil
}

func ownerAmong(object *metav1.ObjectMeta, kinds map[schema.GroupKind]bool) *metav1.OwnerReference {
	for i, owner := range object.OwnerReferences {
		if object.DeletionTimestamp == nil && kinds[schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()] {
			return &object.OwnerReferences[i]
		}
	}
	return nil
}

func lastStart(p *corev1.Pod) time.Time {
	latest := p.CreationTimestamp.Time
	for _, container := range p.Status.ContainerStatuses {
		if exit := container.LastTerminationState.Terminated; exit != nil && exit.FinishedAt.After(latest) {
			latest = exit.FinishedAt.Time
		}
	}
	return latest
}
