package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// ImageLookup asks a registry about an image. Known is false if the registry did not say.
type ImageLookup func(ctx context.Context, image string) (found, known bool)

// Images checks the images that the upgrade brings, and those that a rollback would need again.
func (c *Check) Images(ctx context.Context, exists ImageLookup) []finding.Finding {
	targets := slices.Clone(c.Plan.To.Objects)
	for _, hook := range c.hooksThatRun() {
		targets = append(targets, hook.Object)
	}
	before, after := imagesOf(c.Plan.From.Objects), imagesOf(targets)
	var changed []string
	for _, image := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if before[image] == "" || after[image] == "" {
			changed = append(changed, image)
		}
	}
	results := make([][]finding.Finding, len(changed))
	_ = inParallel(ctx, len(changed), func(ctx context.Context, i int) error {
		image := changed[i]
		switch found, known := exists(ctx, image); {
		case found || !known:
		case after[image] == "":
			gone, fix := "The installed image "+image+" is gone from its registry, so ", "Push it again before you upgrade."
			results[i] = []finding.Finding{finding.Block(finding.ImageMissing, image, before[image], gone+"the upgrade could not be rolled back.", fix)}
			if !pullsAlways(c.Plan.From.Objects, image) && c.onANode(ctx, image) {
				results[i] = []finding.Finding{finding.Warn(finding.ImageMissing, image, before[image], gone+"a rollback works only on nodes that still hold it.", fix)}
			}
		case !c.onANode(ctx, image):
			results[i] = []finding.Finding{finding.Block(finding.ImageMissing, image, after[image],
				fmt.Sprintf("%s needs the image %s, which its registry does not have.", after[image], image),
				"Push the image, or correct its name in the values. If your nodes get it from a mirror, accept this finding.")}
		}
		return nil
	})
	findings := slices.Concat(results...)
	from, to := c.Run.Installed.AppVersion, c.Run.Target.AppVersion
	if from != to && len(before) > 0 && slices.Equal(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(imagesOf(c.Plan.To.Objects)))) && pinsImage(c.Plan.To.Revision.Values, before) {
		findings = append(findings, finding.Warn(finding.ImageUnchanged, "", c.Run.Release.String(),
			fmt.Sprintf("The application goes from %s to %s, and every image stays as it is: %s.", from, to, listed(slices.Collect(maps.Keys(before)))),
			"A value pins the image. In the profile's values, set it to the new tag or to the chart's default."))
	}
	return findings
}

// pinsImage reports whether one of the user's values is the tag or digest of one of the images.
func pinsImage(values map[string]any, images map[string]string) bool {
	for _, value := range change.Leaves(&unstructured.Unstructured{Object: values}) {
		for image := range images {
			if text := fmt.Sprint(value); text == image || strings.HasSuffix(image, ":"+text) || strings.HasSuffix(image, "@"+text) {
				return true
			}
		}
	}
	return false
}

// imagesOf maps each image to an object that runs it.
func imagesOf(objects []*unstructured.Unstructured) map[string]string {
	images := map[string]string{}
	for _, object := range objects {
		for _, image := range release.Images(object) {
			images[image] = kube.RefOf(object).String()
		}
	}
	return images
}

// pullsAlways reports whether a container of that image asks the registry even when its node holds it.
func pullsAlways(objects []*unstructured.Unstructured, image string) bool {
	for _, object := range objects {
		leaves := change.Leaves(object)
		for path, value := range leaves {
			if value == image && leaves[path+"PullPolicy"] == string(corev1.PullAlways) {
				return true
			}
		}
	}
	return false
}

// onANode reports whether an image was loaded into the cluster without a registry.
func (c *Check) onANode(ctx context.Context, image string) (held bool) {
	// Without the right to list nodes, the registry's word stands.
	_ = kube.For[corev1.Node](c.Cluster, corev1.SchemeGroupVersion.WithResource("nodes"), "").Each(ctx, kube.Selection{}, func(node *corev1.Node) error {
		for _, cached := range node.Status.Images {
			held = held || slices.ContainsFunc(cached.Names, func(name string) bool { return name == image || strings.HasSuffix(name, "/"+image) })
		}
		return nil
	})
	return held
}
