package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/workload"
)

const (
	// maxKindsTried and maxCandidates bound the search under a webhook that covers everything.
	maxKindsTried = 30
	maxCandidates = 500
	dryRunName    = "belay-dry-run"
	webhookFix    = "Check the operator's log, and the webhook's path, port and caBundle. Delete a configuration that this version no longer serves."
)

var errEnough = errors.New("enough")

// target is a resource whose writes a webhook sees.
type target struct {
	kube.Resource
	creates, updates bool
}

// reply is what one dry run shows about one webhook.
type reply int

const (
	notReached reply = iota
	admitted
	denied
	down
)

// admits sends a dry-run write of each kind that the webhook covers.
func (s surface) admits(ctx context.Context, webhook workload.Webhook) outcome {
	name := webhook.Configuration.String() + "/" + webhook.Name
	targets, err := s.targets(ctx, webhook)
	if err != nil {
		return failure(finding.WebhookFails, name, err, webhookFix)
	}
	reached := 0
	for _, t := range targets {
		existing, err := s.dryRun(ctx, webhook, t)
		switch classify(err, webhook.Name) {
		case down:
			return failure(finding.WebhookFails, name, fmt.Errorf("a dry-run write of a %s fails: %w", t.Kind, err), webhookFix)
		case denied:
			// A made-up object, or one of somebody else's kind, may rightly be refused.
			if existing != nil && kindsOf(s.crds)[existing.GroupVersionKind().GroupKind()] {
				// Its own ID keeps an old refusal from excusing a new outage.
				return failure(finding.WebhookFails, name+"/"+t.Kind, fmt.Errorf("it refuses %s as it is stored: %w", kube.RefOf(existing), err),
					"Correct the object, since it can no longer be updated.")
			}
			reached++
		case admitted:
			// A write that fails a match condition is admitted without a call.
			if len(webhook.MatchConditions) == 0 {
				reached++
			}
		case notReached:
		}
	}
	if reached > 0 && webhook.FailsClosed() {
		return outcome{evidence: "webhook " + webhook.Name + " answers a dry-run write"}
	}
	// A write also passes a dead webhook that fails open, so it proves nothing there.
	ready, err := s.hasEndpoint(ctx, webhook)
	switch {
	case err != nil:
		return failure(finding.WebhookFails, name, err, webhookFix)
	case ready:
		return outcome{evidence: "webhook " + webhook.Name + " has a ready endpoint; no dry run could show more"}
	}
	return outcome{evidence: "webhook " + webhook.Name + " could not be tried"}
}

func classify(err error, webhook string) reply {
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		return admitted
	case strings.Contains(err.Error(), fmt.Sprintf("admission webhook %q denied", webhook)):
		return denied
	case strings.Contains(err.Error(), "does not support dry run"):
		return notReached
	case strings.Contains(err.Error(), fmt.Sprintf("webhook %q", webhook)) || kube.Unreachable(err):
		return down
	}
	return notReached
}

// targets resolves the webhook's rules against what is served. A wildcard stands for the release's own kinds first.
func (s surface) targets(ctx context.Context, webhook workload.Webhook) ([]target, error) {
	var targets []target
	for _, rule := range webhook.Rules {
		creates, updates := workload.Covers(rule.Operations, admissionv1.Create), workload.Covers(rule.Operations, admissionv1.Update)
		for _, version := range s.versionsUnder(rule.Rule) {
			resources, err := s.client.Resources(ctx, version)
			if err != nil {
				return nil, err
			}
			for _, resource := range resources {
				if (creates || updates) && worthTrying(rule.Rule, resource) {
					targets = append(targets, target{Resource: resource, creates: creates, updates: updates})
				}
			}
		}
	}
	return targets[:min(len(targets), maxKindsTried)], nil
}

// worthTrying lets ConfigMaps stand for all the core kinds under a wildcard, so that no Secret is read for a probe.
func worthTrying(rule admissionv1.Rule, resource kube.Resource) bool {
	if scope := ptr.Deref(rule.Scope, admissionv1.AllScopes); scope != admissionv1.AllScopes && resource.Namespaced != (scope == admissionv1.NamespacedScope) {
		return false
	}
	// The API server calls no webhook for the objects that configure admission.
	return resource.Group != admissionv1.GroupName && slices.ContainsFunc(workload.ResourcesOf(rule), func(name string) bool {
		return name == resource.Resource || name == "*" && (resource.Group != "" || resource.GroupVersionResource == kube.ConfigMaps)
	})
}

func (s surface) versionsUnder(rule admissionv1.Rule) []schema.GroupVersion {
	var versions []schema.GroupVersion
	add := func(group, version string) {
		if next := (schema.GroupVersion{Group: group, Version: version}); !slices.Contains(versions, next) {
			versions = append(versions, next)
		}
	}
	for _, d := range s.crds {
		if at := slices.IndexFunc(d.served(), func(v string) bool { return workload.Covers(rule.APIVersions, v) }); at >= 0 && workload.Covers(rule.APIGroups, d.Spec.Group) {
			add(d.Spec.Group, d.served()[at])
		}
	}
	for _, group := range rule.APIGroups {
		for _, version := range rule.APIVersions {
			add(strings.TrimPrefix(group, "*"), strings.Replace(version, "*", "v1", 1))
		}
	}
	return versions
}

// dryRun rewrites a stored object unchanged, and returns it. Where it cannot, it creates a copy, a canary or an empty object.
func (s surface) dryRun(ctx context.Context, webhook workload.Webhook, t target) (existing *unstructured.Unstructured, err error) {
	object, err := s.sample(ctx, webhook, t)
	if err != nil {
		return nil, err
	}
	if object != nil && t.updates {
		_, err = kube.For[metav1.PartialObjectMetadata](s.client, t.GroupVersionResource, object.GetNamespace()).
			Patch(ctx, object.GetName(), types.MergePatchType, []byte("{}"), kube.Write{DryRun: true})
		return object, err
	}
	if object == nil {
		object = s.madeUp(t)
	}
	if selected, err := s.selects(ctx, webhook, object); !selected || !t.creates {
		return nil, cmp.Or(err, errors.New("no object falls under the webhook"))
	}
	namespace, tags := object.GetNamespace(), object.GetLabels()
	delete(object.Object, "metadata")
	delete(object.Object, "status")
	object.SetName(dryRunName)
	object.SetLabels(tags)
	_, err = kube.For[unstructured.Unstructured](s.client, t.GroupVersionResource, namespace).Create(ctx, object, kube.Write{DryRun: true})
	return nil, err
}

func (s surface) sample(ctx context.Context, webhook workload.Webhook, t target) (found *unstructured.Unstructured, err error) {
	selection := kube.Selection{}
	if selector, err := metav1.LabelSelectorAsSelector(webhook.ObjectSelector); err == nil {
		selection.Labels = selector.String()
	}
	scanned, rejected := 0, map[string]bool{}
	err = kube.For[unstructured.Unstructured](s.client, t.GroupVersionResource, "").Each(ctx, selection, func(object *unstructured.Unstructured) error {
		if scanned++; scanned > maxCandidates {
			return errEnough
		}
		if object.GetDeletionTimestamp() != nil || rejected[object.GetNamespace()] {
			return nil
		}
		selected, err := s.selects(ctx, webhook, object)
		if selected {
			found, err = object, errEnough
		}
		rejected[object.GetNamespace()] = t.Namespaced
		return err
	})
	if errors.Is(err, errEnough) {
		return found, nil
	}
	return nil, err
}

func (s surface) madeUp(t target) *unstructured.Unstructured {
	kind := t.GroupVersion().WithKind(t.Kind)
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(s.subject.Namespace)
	for _, check := range s.subject.Checks {
		if check.Canary != nil && s.subject.canary(check).GroupVersionKind() == kind {
			object = s.subject.canary(check)
		}
	}
	if !t.Namespaced {
		object.SetNamespace("")
	}
	return object
}

// selects applies the webhook's selectors, since a write that skips the webhook says nothing about it.
func (s surface) selects(ctx context.Context, webhook workload.Webhook, object *unstructured.Unstructured) (bool, error) {
	switch {
	case !workload.Selects(webhook.ObjectSelector, object.GetLabels()):
		return false, nil
	case object.GetKind() == "Namespace":
		return workload.Selects(webhook.NamespaceSelector, object.GetLabels()), nil
	case object.GetNamespace() == "":
		return true, nil
	}
	namespace, err := kube.For[metav1.PartialObjectMetadata](s.client, kube.Namespaces, "").Find(ctx, object.GetNamespace())
	return err == nil && namespace != nil && workload.Selects(webhook.NamespaceSelector, namespace.Labels), err
}

// hasEndpoint returns false and no error where there is nothing to look at, or nothing at stake.
func (s surface) hasEndpoint(ctx context.Context, webhook workload.Webhook) (bool, error) {
	ref := webhook.Service()
	if ref.Name == "" {
		return false, nil
	}
	service, err := kube.For[corev1.Service](s.client, kube.Services, ref.Namespace).Find(ctx, ref.Name)
	if err != nil || service == nil && !webhook.FailsClosed() || service != nil && service.Spec.Type == corev1.ServiceTypeExternalName {
		return false, err
	}
	parts, err := kube.For[discoveryv1.EndpointSlice](s.client, kube.EndpointSlices, ref.Namespace).List(ctx, kube.Selection{Labels: discoveryv1.LabelServiceName + "=" + ref.Name})
	for _, part := range parts {
		if slices.ContainsFunc(part.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }) {
			return true, nil
		}
	}
	return false, cmp.Or(err, fmt.Errorf("%s has no ready endpoint", ref))
}
