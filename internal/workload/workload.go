// Package workload plans and watches the rollout of a release's Deployments, StatefulSets and DaemonSets.
package workload

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"belay/internal/kube"
)

const (
	deployment  = "Deployment"
	statefulSet = "StatefulSet"
	daemonSet   = "DaemonSet"
)

var resources = map[string]schema.GroupVersionResource{deployment: kube.Deployments, statefulSet: kube.StatefulSets, daemonSet: kube.DaemonSets}

// workload holds the fields of all three kinds, so that one piece of logic serves them.
type workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas       *int32                     `json:"replicas"`
		Selector       *metav1.LabelSelector      `json:"selector"`
		Template       corev1.PodTemplateSpec     `json:"template"`
		Paused         bool                       `json:"paused"`
		Strategy       strategy                   `json:"strategy"`
		UpdateStrategy strategy                   `json:"updateStrategy"`
		Ordinals       appsv1.StatefulSetOrdinals `json:"ordinals"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64                        `json:"observedGeneration"`
		Replicas               int32                        `json:"replicas"`
		UpdatedReplicas        int32                        `json:"updatedReplicas"`
		AvailableReplicas      int32                        `json:"availableReplicas"`
		UpdateRevision         string                       `json:"updateRevision"`
		DesiredNumberScheduled int32                        `json:"desiredNumberScheduled"`
		UpdatedNumberScheduled int32                        `json:"updatedNumberScheduled"`
		NumberAvailable        int32                        `json:"numberAvailable"`
		Conditions             []appsv1.DeploymentCondition `json:"conditions"`
	} `json:"status"`
}

type strategy struct {
	Type          string `json:"type"`
	RollingUpdate struct {
		MaxSurge       *intstr.IntOrString `json:"maxSurge"`
		MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
		Partition      int32               `json:"partition"`
	} `json:"rollingUpdate"`
}

func isWorkload(object *unstructured.Unstructured) bool {
	_, known := resources[object.GetKind()]
	return known && object.GroupVersionKind().Group == appsv1.GroupName
}

// decodeAll returns the objects of one kind as T.
func decodeAll[T any](objects []*unstructured.Unstructured, group, kind string) ([]*T, error) {
	var all []*T
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind() != (schema.GroupKind{Group: group, Kind: kind}) {
			continue
		}
		typed := new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
			return nil, fmt.Errorf("%s: %w", kube.RefOf(object), err)
		}
		all = append(all, typed)
	}
	return all, nil
}

func workloadsIn(objects []*unstructured.Unstructured) ([]*workload, error) {
	var all []*workload
	for _, kind := range []string{deployment, statefulSet, daemonSet} {
		some, err := decodeAll[workload](objects, appsv1.GroupName, kind)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

func (w *workload) ref() kube.Ref { return appsRef(w.Kind, w.Namespace, w.Name) }

func appsRef(kind, namespace, name string) kube.Ref {
	return kube.Ref{APIVersion: "apps/v1", Kind: kind, Namespace: namespace, Name: name}
}

func (w *workload) selection() kube.Selection {
	if w.Spec.Selector == nil {
		return kube.Selection{}
	}
	return kube.Selection{Labels: metav1.FormatLabelSelector(w.Spec.Selector)}
}

func (w *workload) strategy() strategy { return cmp.Or(w.Spec.Strategy, w.Spec.UpdateStrategy) }

func (w *workload) observed() bool { return w.Status.ObservedGeneration >= w.Generation }

func (w *workload) desired() int {
	if w.Kind == daemonSet {
		return int(w.Status.DesiredNumberScheduled)
	}
	return int(ptr.Deref(w.Spec.Replicas, 1))
}

func (w *workload) updated() int {
	return int(w.Status.UpdatedReplicas + w.Status.UpdatedNumberScheduled)
}

func (w *workload) available() int {
	return int(w.Status.AvailableReplicas + w.Status.NumberAvailable)
}

// hold says why the controller leaves outdated pods in place, if it does.
func (w *workload) hold() string {
	switch {
	case w.Spec.Paused:
		return "it is paused"
	case w.strategy().Type == string(appsv1.OnDeleteStatefulSetStrategyType):
		return "its update strategy is OnDelete"
	case w.strategy().RollingUpdate.Partition > 0:
		return fmt.Sprintf("its update strategy has partition %d", w.strategy().RollingUpdate.Partition)
	}
	return ""
}

// keeps reports whether the controller leaves this outdated pod in place.
func (w *workload) keeps(p *corev1.Pod) bool {
	if partition := w.strategy().RollingUpdate.Partition; partition > 0 {
		ordinal, _ := strconv.Atoi(strings.TrimPrefix(p.Name, w.Name+"-"))
		return ordinal < int(w.Spec.Ordinals.Start+partition)
	}
	return w.hold() != ""
}

func (w *workload) serves(service *corev1.Service) bool {
	return service.Namespace == w.Namespace && len(service.Spec.Selector) > 0 &&
		labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(w.Spec.Template.Labels))
}

// controllerOf names the workload or other object that keeps a pod running. It is empty for a bare pod.
func controllerOf(p *corev1.Pod) kube.Ref {
	owner := metav1.GetControllerOf(p)
	if owner == nil {
		return kube.Ref{}
	}
	if name, hashed := strings.CutSuffix(owner.Name, "-"+p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); hashed && owner.Kind == "ReplicaSet" {
		return appsRef(deployment, p.Namespace, name)
	}
	return kube.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: p.Namespace, Name: owner.Name}
}
