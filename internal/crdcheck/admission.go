package crdcheck

import (
	"context"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/kube"
)

// admitter holds the rules of a webhook configuration or of an admission policy.
type admitter struct {
	Webhooks []struct {
		Rules []admissionv1.RuleWithOperations `json:"rules"`
	} `json:"webhooks"`
	Spec struct {
		MatchConstraints struct {
			ResourceRules []admissionv1.RuleWithOperations `json:"resourceRules"`
		} `json:"matchConstraints"`
	} `json:"spec"`
}

func admissionRules(ctx context.Context, c *kube.Client) ([]admissionv1.RuleWithOperations, error) {
	var rules []admissionv1.RuleWithOperations
	policies := admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies")
	for _, resource := range []schema.GroupVersionResource{kube.ValidatingWebhooks, kube.MutatingWebhooks, policies} {
		err := kube.For[admitter](c, resource, "").Each(ctx, kube.Selection{}, func(a *admitter) error {
			rules = append(rules, a.Spec.MatchConstraints.ResourceRules...)
			for _, webhook := range a.Webhooks {
				rules = append(rules, webhook.Rules...)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// checkRewrite dry-runs the rewrite of every object. That is slow, so it is left out if no admission rule can see the rewrite.
func (k *checker) checkRewrite(ctx context.Context, r crd.Route) ([]finding.Finding, error) {
	if k.ReadOnly || !r.Rewrites() || crd.Readable(r.From) == "" {
		return nil, nil
	}
	sees := func(rule admissionv1.RuleWithOperations) bool {
		return matches(rule.Operations, admissionv1.Update) && matches(rule.APIGroups, r.From.Spec.Group) &&
			slices.ContainsFunc(rule.Resources, func(pattern string) bool { return coversResource(pattern, crd.RewriteResource(r.From)) })
	}
	if rules, err := k.admission(); err == nil && !slices.ContainsFunc(rules, sees) {
		return nil, nil
	}
	found, err := crd.RehearseRewrite(ctx, k.client, k.transition, r)
	if kube.WebhookDown(err) {
		return append(found, finding.Warn(finding.RewriteRefused, r.To.Name+":untried", crd.Ref(r.To),
			"Its objects must be stored again, but a webhook that would be asked does not answer now: "+err.Error(),
			"Repair the webhook, unless the upgrade does.")), nil
	}
	return found, err
}

func matches[T ~string](patterns []T, value T) bool {
	return slices.Contains(patterns, value) || slices.Contains(patterns, "*")
}

// coversResource follows admission's own matching, in which a subresource of * also means none.
func coversResource(pattern, resource string) bool {
	if !strings.Contains(resource, "/") {
		pattern = strings.TrimSuffix(pattern, "/*")
	}
	covered, _ := path.Match(pattern, resource)
	return covered
}
