package detect

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/release"
	"belay/internal/source"
	"belay/internal/stage"
)

const versionLabel = "app.kubernetes.io/version"

// adopt works out which version of plain manifests was installed without Belay, from the objects that a
// published version names, and fetches that version's manifests to know what it consists of.
func (f *Sighting) adopt(ctx context.Context, s *stage.Session, id release.ID, fetcher *fetcher, available []source.Version) error {
	if len(available) == 0 {
		return fault.BadInput("the source of the manifests offers no version")
	}
	sample := available[len(available)-1]
	if at := slices.IndexFunc(available, func(v source.Version) bool { return source.Same(v.Number, s.Profile.Version) }); at >= 0 {
		sample = available[at]
	}
	artifact, err := fetcher.fetch(ctx, sample)
	if err != nil {
		return err
	}
	objects, err := release.Parse(string(artifact.Bytes))
	if err != nil {
		return fault.BadInput("the manifests: %w", err)
	}
	var live []*unstructured.Unstructured
	for _, object := range objects {
		ref := kube.RefOf(object)
		ref.Namespace = cmp.Or(ref.Namespace, id.Namespace)
		found, err := s.Cluster.Find(ctx, ref)
		if err != nil {
			return err
		}
		if found != nil && found.GetKind() != "Namespace" {
			live = append(live, found)
		}
	}
	if len(live) == 0 {
		return fault.BadInput("none of the manifests' objects exists in this cluster. Belay upgrades what is installed, and installs nothing")
	}
	version := versionOf(live)
	f.Installed.Metadata = release.Metadata{Name: id.Name, Version: version, AppVersion: version}
	if version == "" || artifact.Version.Only {
		return nil
	}
	old, err := fetcher.fetch(ctx, published(version, available, artifact.Version))
	if err != nil {
		slog.Warn("The installed version's manifests could not be had: " + err.Error())
	}
	f.Pin.Installed = old.Bytes
	return nil
}

// published finds a version among those listed. A plain URL lists none but the target, whose tag then shows the spelling.
func published(number string, available []source.Version, sample source.Version) source.Version {
	if at := slices.IndexFunc(available, func(v source.Version) bool { return source.Same(v.Number, number) }); at >= 0 {
		return available[at]
	}
	return source.Version{Number: number, Tag: strings.TrimSuffix(sample.Tag, sample.Number) + number}
}

// versionOf prefers what a workload says to what other objects say, and a label to an image's tag.
func versionOf(live []*unstructured.Unstructured) string {
	var workloadLabels, tags, labels []string
	for _, object := range live {
		images := release.Images(object)
		if len(images) > 0 {
			workloadLabels = append(workloadLabels, object.GetLabels()[versionLabel])
		}
		labels = append(labels, object.GetLabels()[versionLabel])
		for _, image := range images {
			tagged, _, _ := strings.Cut(image, "@")
			tags = append(tags, tagged[strings.LastIndex(tagged, ":")+1:])
		}
	}
	// Sidecars have versions of their own, so tags count only when they agree.
	if tags = slices.Compact(slices.DeleteFunc(tags, func(tag string) bool { return !source.Exact(tag) })); len(tags) > 1 {
		tags = nil
	}
	candidates := slices.Concat(workloadLabels, tags, labels)
	if at := slices.IndexFunc(candidates, source.Exact); at >= 0 {
		return strings.TrimPrefix(candidates[at], "v")
	}
	return ""
}
