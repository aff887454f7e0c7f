package crdcheck

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// checkService finds a conversion webhook that nothing will answer. A CRD that only ever has one version never calls its webhook.
func (k *checker) checkService(ctx context.Context, r crd.Route) ([]finding.Finding, error) {
	config := crd.Webhook(r.To)
	converts := len(crd.Served(r.To)) > 1 || !crd.Serves(r.To, crd.Storage(r.To)) || r.From != nil && r.Interim() != crd.Storage(r.To)
	if config == nil || config.Service == nil || !converts {
		return nil, nil
	}
	ref := kube.Ref{APIVersion: "v1", Kind: "Service", Namespace: config.Service.Namespace, Name: config.Service.Name}
	object := k.rendered[ref.Identity()]
	if object == nil {
		live, err := k.client.Find(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live != nil && !k.removes(live) {
			object = live
		}
	}
	problem := "neither the new release nor the cluster will have"
	if object != nil {
		var service corev1.Service
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		if service.Spec.Type == corev1.ServiceTypeExternalName ||
			slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == *config.Service.Port }) {
			return nil, nil
		}
		problem = fmt.Sprintf("has no port %d", *config.Service.Port)
	}
	return []finding.Finding{finding.Block(finding.ConversionUnreachable, r.To.Name, crd.Ref(r.To),
		fmt.Sprintf("Its conversion webhook names %s, which %s. Its objects could not be listed, and that stalls garbage collection too.", ref, problem),
		"Set the chart's values so that the webhook names the operator's Service, in the release's namespace.")}, nil
}

// removes reports whether a live object that is not rendered is the installed release's, and so goes with the upgrade.
func (k *checker) removes(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[release.PolicyAnnotation] != release.PolicyKeep &&
		slices.ContainsFunc(k.Installed, func(object *unstructured.Unstructured) bool { return kube.RefOf(object) == kube.RefOf(live) })
}
