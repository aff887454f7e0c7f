package crdcheck

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/kube"
)

// checkWriters finds who still writes through a version that will stop being served.
// The operator, known by its writes to status, and the release's own objects change along with the CRD.
func (k *checker) checkWriters(ctx context.Context, r crd.Route) ([]finding.Finding, error) {
	type use struct {
		objects  finding.Finding
		managers map[string]bool
	}
	uses := map[string]*use{}
	for _, version := range crd.Served(r.From) {
		if !crd.Serves(r.To, version) {
			uses[r.From.Spec.Group+"/"+version] = &use{managers: map[string]bool{}}
		}
	}
	if len(uses) == 0 {
		return nil, nil
	}
	objects := kube.For[metav1.PartialObjectMetadata](k.client, crd.ResourceOf(r.From, crd.Readable(r.From)), "")
	err := objects.Metered("Finding who writes "+r.From.Name).Each(ctx, kube.Selection{}, func(object *metav1.PartialObjectMetadata) error {
		name := crd.ObjectRef(r.From, object)
		if k.rendered[r.From.Spec.Group+"/"+name] != nil {
			return nil
		}
		for apiVersion, u := range uses {
			users := usersOf(object.ManagedFields, apiVersion)
			if len(users) > 0 {
				u.objects.Touches(name)
			}
			for _, manager := range users {
				u.managers[manager] = true
			}
		}
		return nil
	})
	var found []finding.Finding
	for apiVersion, u := range uses {
		if names := slices.Sorted(maps.Keys(u.managers)); len(names) > 0 {
			_, version, _ := strings.Cut(apiVersion, "/")
			f := finding.Warn(finding.VersionInUse, r.To.Name+":"+version, crd.Ref(r.To),
				fmt.Sprintf("%s will no longer be served, but these objects were written through it by: %s.", apiVersion, strings.Join(names[:min(len(names), finding.MaxExamples)], ", ")),
				"Change the apiVersion in the manifests and programs that write them, or their next write fails.")
			f.Count, f.Examples = u.objects.Count, u.objects.Examples
			found = append(found, f)
		}
	}
	return found, err
}

func usersOf(entries []metav1.ManagedFieldsEntry, apiVersion string) (users []string) {
	for _, entry := range entries {
		operator := slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == entry.Manager && e.Subresource == "status" })
		if entry.APIVersion == apiVersion && !operator {
			users = append(users, entry.Manager)
		}
	}
	return users
}
