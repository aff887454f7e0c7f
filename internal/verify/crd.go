package verify

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
)

// crd is a CRD without its schemas, which can run to megabytes.
type crd struct {
	Spec struct {
		Group string `json:"group"`
		Names struct {
			Kind   string `json:"kind"`
			Plural string `json:"plural"`
		} `json:"names"`
		Versions []struct {
			Name    string `json:"name"`
			Served  bool   `json:"served"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
}

// readCRDs leaves out those that do not exist or serve nothing.
func readCRDs(ctx context.Context, c *kube.Client, names []string) ([]crd, error) {
	crds := make([]crd, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, name := range names {
		group.Go(func() error {
			found, err := kube.For[crd](c, kube.CRDs, "").Find(ctx, name)
			if err != nil {
				return fmt.Errorf("reading CRD %s: %w", name, err)
			}
			if found != nil {
				crds[i] = *found
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(crds, func(d crd) bool { return len(d.served()) == 0 }), err
}

func (d crd) name() string { return d.Spec.Names.Plural + "." + d.Spec.Group }

// served puts the storage version first, since reading it needs the least conversion.
func (d crd) served() (versions []string) {
	for _, version := range d.Spec.Versions {
		if version.Served && version.Storage {
			versions = slices.Insert(versions, 0, version.Name)
		} else if version.Served {
			versions = append(versions, version.Name)
		}
	}
	return versions
}

func (d crd) resource(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: d.Spec.Group, Version: version, Resource: d.Spec.Names.Plural}
}

func kindsOf(crds []crd) map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{}
	for _, d := range crds {
		kinds[schema.GroupKind{Group: d.Spec.Group, Kind: d.Spec.Names.Kind}] = true
	}
	return kinds
}
