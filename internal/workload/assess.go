package workload

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
)

var disruptionBudgets = schema.GroupVersionResource{Group: policyv1.GroupName, Version: "v1", Resource: "poddisruptionbudgets"}

// Assess foresees how the target's workloads will roll. It only reads. Pass the release's CRDs among the objects,
// and the target already tuned.
func Assess(ctx context.Context, c *kube.Client, installed, target []*unstructured.Unstructured, policy profile.RollingUpdate) ([]finding.Finding, error) {
	o := outlook{policy: policy}
	var err error
	if o.rolls, err = observeRolls(ctx, c, installed, target); err != nil {
		return nil, err
	}
	if len(o.rolls) == 0 {
		return o.findings(), nil
	}
	registered, err := Webhooks(ctx, c)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if o.podGuards, err = observePodGuards(ctx, c, o.namespaces(), registered, installed, target); err != nil {
		return nil, err
	}
	if o.gates, err = observeGates(ctx, c, o, registered, slices.Concat(target, installed)); err != nil {
		return nil, err
	}
	if o.budgets, err = observeBudgets(ctx, c, o, target); err != nil {
		return nil, err
	}
	var states []State
	for _, r := range o.rolls {
		states = append(states, r.now)
	}
	// Both reach outside the release's namespaces, where a read-only account may have no rights.
	if o.locks, err = Locks(ctx, c, states); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if o.operands, err = Operands(ctx, c, customKinds(installed)); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return o.findings(), nil
}

func observeRolls(ctx context.Context, c *kube.Client, installed, target []*unstructured.Unstructured) ([]roll, error) {
	before, err := workloadsIn(installed)
	if err != nil {
		return nil, err
	}
	after, err := workloadsIn(target)
	if err != nil {
		return nil, err
	}
	var rolls []roll
	for _, w := range after {
		now, err := observe(ctx, c, w.ref())
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", w.ref(), err)
		}
		var was *workload
		if at := slices.IndexFunc(before, func(b *workload) bool { return b.ref() == w.ref() }); at >= 0 {
			was = before[at]
		}
		rolls = append(rolls, foresee(was, w, now))
	}
	return rolls, nil
}

// foresee works out the workload as it will be: where both versions agree on a field, its live value stays.
func foresee(installed, target *workload, now State) roll {
	live := now.live
	if live == nil {
		if target.Kind == daemonSet {
			target.Status.DesiredNumberScheduled = 1 // Only its controller can tell how many nodes will run it.
		}
		return roll{workload: target, now: now}
	}
	target.Status = live.Status
	if installed == nil {
		return roll{workload: target, now: now, replaces: true}
	}
	if ptr.Equal(installed.Spec.Replicas, target.Spec.Replicas) {
		target.Spec.Replicas = live.Spec.Replicas
	}
	if installed.Spec.Paused == target.Spec.Paused {
		target.Spec.Paused = live.Spec.Paused
	}
	if equality.Semantic.DeepEqual(installed.strategy(), target.strategy()) {
		target.Spec.Strategy, target.Spec.UpdateStrategy = live.Spec.Strategy, live.Spec.UpdateStrategy
	}
	return roll{workload: target, now: now, replaces: !equality.Semantic.DeepEqual(installed.Spec.Template, target.Spec.Template)}
}

// observeGates finds the Services whose absence makes the API server refuse requests.
func observeGates(ctx context.Context, c *kube.Client, o outlook, registered []Webhook, objects []*unstructured.Unstructured) ([]gate, error) {
	rendered, err := webhooksIn(objects)
	if err != nil {
		return nil, err
	}
	services, err := decodeAll[corev1.Service](objects, "", "Service")
	if err != nil {
		return nil, err
	}
	var gates []gate
	for ref, webhooks := range guardedServices(slices.Concat(rendered, registered), objects) {
		g := gate{webhooks: webhooks}
		if at := slices.IndexFunc(services, func(s *corev1.Service) bool { return ServiceRef(s.Namespace, s.Name) == ref }); at >= 0 {
			g.service = services[at]
		} else if slices.Contains(o.namespaces(), ref.Namespace) {
			if g.service, err = kube.For[corev1.Service](c, kube.Services, ref.Namespace).Find(ctx, ref.Name); err != nil {
				return nil, fmt.Errorf("reading %s: %w", ref, err)
			}
		}
		if g.service != nil {
			gates = append(gates, g)
		}
	}
	return gates, nil
}

func guardedServices(webhooks []Webhook, objects []*unstructured.Unstructured) map[kube.Ref][]string {
	guarded := map[kube.Ref][]string{}
	for _, webhook := range webhooks {
		if webhook.FailsClosed() && len(webhook.Rules) > 0 {
			guarded[webhook.Service()] = append(guarded[webhook.Service()], "fail-closed webhook "+webhook.Name)
		}
	}
	for _, object := range objects {
		if !isCRD(object) {
			continue
		}
		service, _, _ := unstructured.NestedMap(object.Object, "spec", "conversion", "webhook", "clientConfig", "service")
		namespace, _ := service["namespace"].(string)
		name, _ := service["name"].(string)
		ref := ServiceRef(namespace, name)
		guarded[ref] = append(guarded[ref], "the conversion webhook of "+object.GetName())
	}
	return guarded
}

func observeBudgets(ctx context.Context, c *kube.Client, o outlook, target []*unstructured.Unstructured) ([]*policyv1.PodDisruptionBudget, error) {
	budgets, err := decodeAll[policyv1.PodDisruptionBudget](target, policyv1.GroupName, "PodDisruptionBudget")
	if err != nil {
		return nil, err
	}
	for _, namespace := range o.namespaces() {
		live, err := kube.For[policyv1.PodDisruptionBudget](c, disruptionBudgets, namespace).List(ctx, kube.Selection{})
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("listing PodDisruptionBudgets: %w", err)
		}
		for _, budget := range live {
			if !slices.ContainsFunc(budgets, func(b *policyv1.PodDisruptionBudget) bool { return b.Namespace == namespace && b.Name == budget.Name }) {
				budgets = append(budgets, budget)
			}
		}
	}
	return budgets, nil
}

func isCRD(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == schema.GroupKind{Group: kube.CRDs.Group, Kind: "CustomResourceDefinition"}
}

func customKinds(objects []*unstructured.Unstructured) map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{}
	for _, object := range objects {
		if isCRD(object) {
			group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
			kinds[schema.GroupKind{Group: group, Kind: kind}] = true
		}
	}
	return kinds
}
