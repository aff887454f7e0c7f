package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
)

var configurationKinds = map[string]schema.GroupVersionResource{
	"ValidatingWebhookConfiguration": kube.ValidatingWebhooks,
	"MutatingWebhookConfiguration":   kube.MutatingWebhooks,
}

// Webhook is an admission webhook of either kind. The validating kind has all the fields that the two share.
type Webhook struct {
	admissionv1.ValidatingWebhook
	Configuration kube.Ref
}

// Service names the Service that the webhook calls. It is empty for a URL.
func (w Webhook) Service() kube.Ref {
	if service := w.ClientConfig.Service; service != nil {
		return ServiceRef(service.Namespace, service.Name)
	}
	return kube.Ref{}
}

// FailsClosed reports whether requests are refused while the webhook is down.
func (w Webhook) FailsClosed() bool {
	return w.FailurePolicy == nil || *w.FailurePolicy == admissionv1.Fail
}

// Covers reports whether a list in a webhook's rule holds the name, or the wildcard.
func Covers[T ~string](list []T, name T) bool {
	return slices.Contains(list, name) || slices.Contains(list, "*")
}

// ResourcesOf returns a rule's resources. A pattern for all of a resource's subresources matches the resource too.
func ResourcesOf(rule admissionv1.Rule) []string {
	var names []string
	for _, pattern := range rule.Resources {
		names = append(names, strings.TrimSuffix(pattern, "/*"))
	}
	return names
}

// Selects takes no selector for all, as the API server does for a webhook.
func Selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}

// ServiceRef names a Service.
func ServiceRef(namespace, name string) kube.Ref {
	return kube.Ref{APIVersion: "v1", Kind: "Service", Namespace: namespace, Name: name}
}

type configuration struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []admissionv1.ValidatingWebhook `json:"webhooks"`
}

// Webhooks returns every admission webhook of the cluster, since operators also register theirs at run time.
func Webhooks(ctx context.Context, c *kube.Client) ([]Webhook, error) {
	var all []Webhook
	for kind, resource := range configurationKinds {
		configurations, err := kube.For[configuration](c, resource, "").List(ctx, kube.Selection{})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
		all = append(all, flatten(kind, configurations)...)
	}
	return all, nil
}

func webhooksIn(objects []*unstructured.Unstructured) ([]Webhook, error) {
	var all []Webhook
	for kind := range configurationKinds {
		configurations, err := decodeAll[configuration](objects, admissionv1.GroupName, kind)
		if err != nil {
			return nil, err
		}
		all = append(all, flatten(kind, configurations)...)
	}
	return all, nil
}

func flatten(kind string, configurations []*configuration) []Webhook {
	var all []Webhook
	for _, configuration := range configurations {
		ref := kube.Ref{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind, Name: configuration.Name}
		for _, webhook := range configuration.Webhooks {
			all = append(all, Webhook{ValidatingWebhook: webhook, Configuration: ref})
		}
	}
	return all
}
