package crd

import (
	"cmp"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"belay/internal/crd/shape"
)

// maxSelectableFields is the API server's limit for one version.
const maxSelectableFields = 8

// rules says whose validation holds while two releases share a CRD.
type rules bool

const (
	// eitherRules accept what either release accepts.
	eitherRules rules = true
	// goalRules are the fallback when the API server refuses those, as it can for the cost of a CEL rule under looser bounds.
	goalRules rules = false
)

// widened returns the live CRD with the goal's versions and fields added. What is served, stored and converted stays.
func widened(live, goal *CRD, accept rules) *CRD {
	next := withSpecOf(live, goal)
	next.Spec.Conversion = live.Spec.Conversion.DeepCopy()
	for i := range next.Spec.Versions {
		next.Spec.Versions[i].Served = Serves(live, next.Spec.Versions[i].Name)
	}
	for _, old := range live.Spec.Versions {
		old.Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: SchemaOf(live, old.Name)}
		if shared := Version(next, old.Name); shared == nil {
			next.Spec.Versions = append(next.Spec.Versions, *old.DeepCopy())
		} else if !next.Spec.PreserveUnknownFields {
			widenVersion(shared, &old, accept)
		}
	}
	setStorage(next, Storage(live))
	return next
}

func widenVersion(version, old *apiextensionsv1.CustomResourceDefinitionVersion, accept rules) {
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return
	}
	shape.Graft(version.Schema.OpenAPIV3Schema, old.Schema.OpenAPIV3Schema)
	if accept == goalRules {
		return
	}
	shape.Loosen(version.Schema.OpenAPIV3Schema, old.Schema.OpenAPIV3Schema)
	if old.Subresources != nil {
		version.Subresources = cmp.Or(version.Subresources, &apiextensionsv1.CustomResourceSubresources{})
		version.Subresources.Status = cmp.Or(version.Subresources.Status, old.Subresources.Status)
		version.Subresources.Scale = cmp.Or(version.Subresources.Scale, old.Subresources.Scale)
	}
	for _, field := range old.SelectableFields {
		if !slices.Contains(version.SelectableFields, field) && len(version.SelectableFields) < maxSelectableFields {
			version.SelectableFields = append(version.SelectableFields, field)
		}
	}
}

// expanded returns the state in which the new operator starts. With a webhook on either side no version is added yet,
// because nothing could convert to it.
func (r Route) expanded(live *CRD, accept rules) *CRD {
	if !r.Converted() {
		return r.handed(live, r.To, accept)
	}
	next := widened(live, r.To, accept)
	next.Spec.Versions = slices.DeleteFunc(next.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return Version(live, v.Name) == nil
	})
	return next
}

// handed returns the state in which the goal's operator converts, and the storage version has not moved.
// A version that its conversion may not know stops being served, unless objects are stored in it.
func (r Route) handed(live, goal *CRD, accept rules) *CRD {
	next := widened(live, goal, accept)
	for i := range next.Spec.Versions {
		version := &next.Spec.Versions[i]
		stays := !r.Converted() || slices.Contains(live.Status.StoredVersions, version.Name)
		version.Served = Serves(goal, version.Name) || version.Served && stays
	}
	next.Spec.Conversion = conversionOf(goal, live, trustBoth)
	return shareFields(next, Storage(live), Storage(goal))
}

// shareFields gives two versions each other's fields if no webhook maps between them. Otherwise a write through one,
// stored in the other, would be pruned.
func shareFields(def *CRD, a, b string) *CRD {
	if Webhook(def) == nil && a != b {
		shape.Graft(SchemaOf(def, a), SchemaOf(def, b))
		shape.Graft(SchemaOf(def, b), SchemaOf(def, a))
	}
	return def
}

// storingIn moves the storage version, and serves it so that objects can be rewritten through it.
func storingIn(def *CRD, version string) *CRD {
	shareFields(def, Storage(def), version)
	setStorage(def, version)
	Version(def, version).Served = true
	return def
}

// final returns the live CRD with the goal's own spec.
func final(live, goal *CRD) *CRD {
	next := withSpecOf(live, goal)
	next.Spec.Conversion = conversionOf(goal, live, trustOne)
	return next
}

// withSpecOf also translates spec.preserveUnknownFields, which the API server never lets a CRD turn on again.
func withSpecOf(live, goal *CRD) *CRD {
	next := &CRD{TypeMeta: live.TypeMeta, ObjectMeta: *live.ObjectMeta.DeepCopy(), Spec: *goal.Spec.DeepCopy(), Status: live.Status}
	if goal.Spec.PreserveUnknownFields && !live.Spec.PreserveUnknownFields {
		next.Spec.PreserveUnknownFields = false
		for i := range next.Spec.Versions {
			next.Spec.Versions[i].Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: shape.Open()}
		}
	}
	return next
}
