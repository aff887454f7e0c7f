package preflight

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// controller is something that keeps the release's objects as it wants them.
type controller struct {
	product string
	source  kube.Ref
}

func (c *Check) controllers(ctx context.Context, decisions []change.Decision) ([]finding.Finding, error) {
	var findings []finding.Finding
	active := map[controller]bool{}
	var objects []*unstructured.Unstructured
	for _, d := range decisions {
		objects = append(objects, d.Live)
	}
	// A release may consist of CRDs alone. Those from crds/ carry no claim, and Flux often installs them apart.
	for _, crd := range c.Plan.From.CRDObjects() {
		if release.Owner(crd) != "" {
			objects = append(objects, crd)
		}
	}
	for _, live := range objects {
		owner, owned := controllerOf(live)
		if !owned {
			continue
		}
		if _, known := active[owner]; !known {
			paused, err := c.paused(ctx, owner)
			if err != nil {
				return nil, err
			}
			active[owner] = !paused
		}
		if active[owner] {
			findings = append(findings, finding.Block(finding.ManagedElsewhere, owner.source.String(), kube.RefOf(live).String(),
				fmt.Sprintf("%s manages this install through %s, and would undo the upgrade or its rollback.", owner.product, owner.source),
				"Suspend it for the upgrade, or let Belay propose the version in Git instead. If it is gone for good, accept this finding."))
		}
	}
	return grouped(findings), nil
}

func controllerOf(live *unstructured.Unstructured) (controller, bool) {
	if live == nil {
		return controller{}, false
	}
	labels, annotations := live.GetLabels(), live.GetAnnotations()
	for kind, group := range map[string]string{"HelmRelease": "helm.toolkit.fluxcd.io", "Kustomization": "kustomize.toolkit.fluxcd.io"} {
		// A Namespace is often made by Flux for releases that it does not manage.
		if name := labels[group+"/name"]; name != "" && live.GetKind() != "Namespace" {
			return controller{"Flux", kube.Ref{APIVersion: group + "/v1", Kind: kind, Namespace: labels[group+"/namespace"], Name: name}}, true
		}
	}
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	if application == "" {
		application = labels["argocd.argoproj.io/instance"]
	}
	owner := metav1.GetControllerOf(live)
	switch {
	case application != "":
		return controller{"Argo CD", kube.Ref{APIVersion: "argoproj.io/v1alpha1", Kind: "Application", Name: application}}, true
	case labels["olm.owner"] != "":
		return controller{"OLM", kube.Ref{Kind: "ClusterServiceVersion", Name: labels["olm.owner"]}}, true
	case labels["olm.managed"] == "true":
		return controller{"OLM", kube.Ref{Kind: "Subscription"}}, true
	case annotations["objectset.rio.cattle.io/id"] != "":
		return controller{"Fleet", kube.Ref{Kind: "Bundle", Name: annotations["objectset.rio.cattle.io/id"]}}, true
	case owner != nil && live.GetKind() == "Deployment":
		return controller{"Another controller", kube.Ref{Kind: owner.Kind, Name: owner.Name}}, true
	}
	return controller{}, false
}

// paused is true only when the controller's own object is seen to say so.
func (c *Check) paused(ctx context.Context, owner controller) (bool, error) {
	if owner.source.APIVersion == "" {
		return false, nil
	}
	resource, err := c.Cluster.ResolveAnyVersion(ctx, owner.source.GroupVersionKind())
	var sources []*unstructured.Unstructured
	if err == nil {
		// Argo CD writes namespace_name for an Application outside its own namespace.
		name := owner.source.Name[strings.Index(owner.source.Name, "_")+1:]
		sources, err = kube.For[unstructured.Unstructured](c.Cluster, resource.GroupVersionResource, owner.source.Namespace).List(ctx, kube.Named(name))
	}
	if kube.Unreachable(err) && !apierrors.IsServiceUnavailable(err) {
		return false, err
	}
	for _, source := range sources {
		suspended, _, _ := unstructured.NestedBool(source.Object, "spec", "suspend")
		automated, _, _ := unstructured.NestedMap(source.Object, "spec", "syncPolicy", "automated")
		if manual := source.GetKind() == "Application" && (automated == nil || automated["enabled"] == false); !suspended && !manual {
			return false, nil
		}
	}
	return len(sources) > 0, nil
}
