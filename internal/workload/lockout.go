package workload

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"belay/internal/finding"
	"belay/internal/kube"
)

// podGuards are the webhooks without which no pod can be created once the upgrade is written.
type podGuards struct {
	webhooks        []Webhook
	namespaceLabels map[string]labels.Set
}

func observePodGuards(ctx context.Context, c *kube.Client, namespaces []string, registered []Webhook, installed, target []*unstructured.Unstructured) (podGuards, error) {
	rendered, err := webhooksIn(target)
	if err != nil {
		return podGuards{}, err
	}
	released := slices.Concat(installed, target)
	unreleased := slices.DeleteFunc(slices.Clone(registered), func(w Webhook) bool {
		return slices.ContainsFunc(released, func(object *unstructured.Unstructured) bool { return kube.RefOf(object) == w.Configuration })
	})
	guards := podGuards{namespaceLabels: map[string]labels.Set{}}
	guards.webhooks = slices.DeleteFunc(slices.Concat(rendered, unreleased), func(w Webhook) bool {
		// A match condition may well exempt the operator's own pods.
		return !w.FailsClosed() || len(w.MatchConditions) > 0 || !slices.ContainsFunc(w.Rules, coversNewPods)
	})
	if len(guards.webhooks) == 0 {
		return guards, nil
	}
	for _, name := range namespaces {
		namespace, err := kube.For[metav1.PartialObjectMetadata](c, kube.Namespaces, "").Find(ctx, name)
		if err != nil && !apierrors.IsForbidden(err) {
			return guards, fmt.Errorf("reading namespace %s: %w", name, err)
		}
		if namespace != nil {
			guards.namespaceLabels[name] = namespace.Labels
		}
	}
	return guards, nil
}

func coversNewPods(rule admissionv1.RuleWithOperations) bool {
	return Covers(rule.Operations, admissionv1.Create) && Covers(rule.APIGroups, "") && Covers(rule.APIVersions, "v1") &&
		Covers(ResourcesOf(rule.Rule), "pods") && (rule.Scope == nil || *rule.Scope != admissionv1.ClusterScope)
}

// lockout blocks a rollout that stops every pod behind a Service, if the webhook there must admit each of their successors.
func (p podGuards) lockout(service kube.Ref, servers []roll, fix string) []finding.Finding {
	for _, webhook := range p.webhooks {
		exempt := slices.ContainsFunc(servers, func(r roll) bool {
			namespace, known := p.namespaceLabels[r.Namespace]
			return !known || !Selects(webhook.NamespaceSelector, namespace) || !Selects(webhook.ObjectSelector, r.Spec.Template.Labels)
		})
		if webhook.Service() == service && !exempt {
			return []finding.Finding{finding.Block(finding.WebhookLockout, webhook.Name, servers[0].ref().String(),
				fmt.Sprintf("its rollout stops every pod of fail-closed webhook %s, which must admit the next pod: neither version could start again", webhook.Name),
				fix+" Or exempt the operator's own pods in "+webhook.Configuration.String()+".")}
		}
	}
	return nil
}
