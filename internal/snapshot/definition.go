package snapshot

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// definition is the little that backing up and restoring need of a CRD, whose schemas may be very large.
type definition struct {
	name string
	uid  types.UID
	kind string
	// resource has the storage version if that is served, else the first served one, else none.
	resource          schema.GroupVersionResource
	statusSubresource bool
}

func define(body json.RawMessage) (definition, error) {
	var crd struct {
		Metadata struct {
			Name string
			UID  types.UID
		}
		Spec struct {
			Group    string
			Names    struct{ Kind, Plural string }
			Versions []struct {
				Name            string
				Served, Storage bool
				Subresources    struct{ Status *struct{} }
			}
		}
	}
	if err := json.Unmarshal(body, &crd); err != nil {
		return definition{}, fmt.Errorf("decoding a CRD: %w", err)
	}
	d := definition{
		name: crd.Metadata.Name, uid: crd.Metadata.UID, kind: crd.Spec.Names.Kind,
		resource: schema.GroupVersionResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural},
	}
	for _, version := range crd.Spec.Versions {
		if version.Served && (version.Storage || d.resource.Version == "") {
			d.resource.Version, d.statusSubresource = version.Name, version.Subresources.Status != nil
		}
	}
	return d, nil
}

func (d definition) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: d.resource.Group, Kind: d.kind}
}
