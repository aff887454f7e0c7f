package preflight

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// Stranded finds the releases, the target included, whose manifests name a version that will no longer be served.
func (c *Check) Stranded(ctx context.Context, unserved []schema.GroupVersionKind) ([]finding.Finding, error) {
	if len(unserved) == 0 {
		return nil, nil
	}
	naming := func(objects []*unstructured.Unstructured) (names []string) {
		for _, object := range objects {
			if slices.Contains(unserved, object.GroupVersionKind()) {
				names = append(names, kube.RefOf(object).String()+" as "+object.GetAPIVersion())
			}
		}
		return names
	}
	var findings []finding.Finding
	if names := naming(c.Plan.To.Objects); len(names) > 0 {
		findings = append(findings, finding.Block(finding.KindNotServed, c.Run.Release.String(), c.Run.Release.String(),
			"The target names versions that its own CRDs do not serve: "+listed(names)+".", "Move those objects to a served version in the values."))
	}
	deployed := kube.Selection{Labels: "owner=helm,status=deployed"}
	err := kube.For[corev1.Secret](c.Cluster, kube.Secrets, "").Each(ctx, deployed, func(secret *corev1.Secret) error {
		other := release.ID{Name: secret.Labels["name"], Namespace: secret.Namespace}.String()
		if other == c.Run.Release.String() {
			return nil
		}
		revision, err := release.Decode(secret)
		var objects []*unstructured.Unstructured
		if err == nil {
			objects, err = release.Parse(revision.Manifest)
		}
		if err != nil {
			slog.Warn(fmt.Sprintf("Release %s cannot be read, so it was not searched for versions that go away: %v", other, err))
		}
		if names := naming(objects); len(names) > 0 {
			findings = append(findings, finding.Block(finding.ReleaseStranded, other, other,
				fmt.Sprintf("Helm release %s names %s. After this upgrade Helm could neither upgrade it nor roll it back.", other, listed(names)),
				"Upgrade that release to a version of the API that stays served first."))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("searching other Helm releases for versions that go away: %w", err)
	}
	return findings, nil
}
