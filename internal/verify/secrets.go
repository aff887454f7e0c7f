package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay/internal/fault"
	"belay/internal/kube"
)

// absentAnnotation lists, on a canary, the Secrets that it names and that did not exist when it was created.
const absentAnnotation = "belay/absent-secrets"

// canarySecrets are those that a canary names. Operators often leave behind the one that they made for it,
// and the next canary would then turn ready on what the old version made.
type canarySecrets struct {
	client       *kube.Client
	api          kube.API[metav1.PartialObjectMetadata]
	names        []string
	canary, mark string
}

func (k checker) secrets() canarySecrets {
	canary := k.subject.canary(k.Check)
	return canarySecrets{
		client: k.client, api: kube.For[metav1.PartialObjectMetadata](k.client, kube.Secrets, canary.GetNamespace()),
		names: slices.Compact(slices.Sorted(slices.Values(secretNames(canary.Object["spec"], false)))), canary: canary.GetName(), mark: k.subject.mark(),
	}
}

// secretNames finds the names at or below each key that speaks of a secret.
func secretNames(value any, aboutSecret bool) (names []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			names = append(names, secretNames(field, aboutSecret || strings.Contains(strings.ToLower(key), "secret"))...)
		}
	case []any:
		for _, item := range value {
			names = append(names, secretNames(item, aboutSecret)...)
		}
	case string:
		if aboutSecret && len(validation.IsDNS1123Subdomain(value)) == 0 {
			names = append(names, value)
		}
	}
	return names
}

// each visits the named Secrets that exist.
func (s canarySecrets) each(ctx context.Context, visit func(*metav1.PartialObjectMetadata) error) error {
	for _, name := range s.names {
		err := s.client.Settle(ctx, func(ctx context.Context) error {
			secret, err := s.api.Find(ctx, name)
			if secret == nil || err != nil {
				return err
			}
			return visit(secret)
		})
		if err != nil {
			return fmt.Errorf("the canary's Secret %s: %w", name, err)
		}
	}
	return nil
}

// citesCanary reports whether an operator has noted on the Secret that it serves an object of the canary's name.
func (s canarySecrets) citesCanary(secret *metav1.PartialObjectMetadata) bool {
	return slices.Contains(slices.Collect(maps.Values(secret.Annotations)), s.canary)
}

func (s canarySecrets) isAbout(secret *metav1.PartialObjectMetadata) bool {
	return strings.Contains(secret.Name, s.canary) || s.citesCanary(secret) || slices.Contains(slices.Collect(maps.Values(secret.Labels)), s.canary)
}

// admit refuses what someone else's canary has left, which Belay may not delete.
func (s canarySecrets) admit(ctx context.Context) error {
	return s.each(ctx, func(secret *metav1.PartialObjectMetadata) error {
		if s.citesCanary(secret) && secret.Labels[canaryLabel] != s.mark {
			return fault.BadInput("it was made for an earlier %s, so the canary could pass without the operator's work: delete it, or name another", s.canary)
		}
		return nil
	})
}

// noteAbsent comes before the canary is created.
func (s canarySecrets) noteAbsent(ctx context.Context, canary *unstructured.Unstructured) error {
	absent := slices.Clone(s.names)
	err := s.each(ctx, func(secret *metav1.PartialObjectMetadata) error {
		absent = slices.DeleteFunc(absent, func(name string) bool { return name == secret.Name })
		return nil
	})
	if len(absent) > 0 {
		annotations := canary.GetAnnotations()
		annotations[absentAnnotation] = strings.Join(absent, ",")
		canary.SetAnnotations(annotations)
	}
	return err
}

// claim labels what was made for the live canary, so that it is still known once the canary is gone.
func (s canarySecrets) claim(ctx context.Context, canary *unstructured.Unstructured) error {
	absent := strings.Split(canary.GetAnnotations()[absentAnnotation], ",")
	return s.each(ctx, func(secret *metav1.PartialObjectMetadata) error {
		if !slices.Contains(absent, secret.Name) || !s.isAbout(secret) || secret.Labels[canaryLabel] == s.mark {
			return nil
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":{%q:%q}}}`, secret.ResourceVersion, canaryLabel, s.mark)
		_, err := s.api.Patch(ctx, secret.Name, types.MergePatchType, patch, kube.Write{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// drop deletes what was claimed. The canary must be gone, or the operator would make it again.
func (s canarySecrets) drop(ctx context.Context) error {
	return s.each(ctx, func(secret *metav1.PartialObjectMetadata) error {
		if secret.Labels[canaryLabel] != s.mark || !s.isAbout(secret) {
			return nil
		}
		return s.api.Delete(ctx, secret.Name, *metav1.NewPreconditionDeleteOptions(string(secret.UID)))
	})
}
