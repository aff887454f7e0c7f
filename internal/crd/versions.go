package crd

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/crd/shape"
)

// Version returns the named version of a CRD, or nil.
func Version(def *CRD, name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	for i := range def.Spec.Versions {
		if def.Spec.Versions[i].Name == name {
			return &def.Spec.Versions[i]
		}
	}
	return nil
}

// Serves reports whether a CRD serves the version.
func Serves(def *CRD, name string) bool {
	version := Version(def, name)
	return version != nil && version.Served
}

// Served returns the versions that a CRD serves.
func Served(def *CRD) []string {
	var names []string
	for _, version := range def.Spec.Versions {
		if version.Served {
			names = append(names, version.Name)
		}
	}
	return names
}

// Storage returns the version in which a CRD's objects are written.
func Storage(def *CRD) string {
	for _, version := range def.Spec.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
}

// Readable returns the storage version if it is served, else another that is, else nothing.
func Readable(def *CRD) string {
	served := Served(def)
	if len(served) == 0 {
		return ""
	}
	if slices.Contains(served, Storage(def)) {
		return Storage(def)
	}
	return served[0]
}

// SchemaOf returns the schema by which the API server prunes a version.
func SchemaOf(def *CRD, name string) *shape.Schema {
	version := Version(def, name)
	if def.Spec.PreserveUnknownFields || version == nil || version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return shape.Open()
	}
	return version.Schema.OpenAPIV3Schema
}

// Webhook returns where a CRD's conversion webhook is called, or nil if it has none.
func Webhook(def *CRD) *apiextensionsv1.WebhookClientConfig {
	conversion := def.Spec.Conversion
	if conversion == nil || conversion.Strategy != apiextensionsv1.WebhookConverter || conversion.Webhook == nil {
		return nil
	}
	return conversion.Webhook.ClientConfig
}

// ResourceOf returns where a version serves the objects of a CRD.
func ResourceOf(def *CRD, version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: def.Spec.Group, Version: version, Resource: def.Spec.Names.Plural}
}

// rewriteSubresource prefers /status, which stores the whole object but passes few admission webhooks and cannot change the spec.
func rewriteSubresource(def *CRD, version string) string {
	if subresources := Version(def, version).Subresources; subresources != nil && subresources.Status != nil {
		return "status"
	}
	return ""
}

func setStorage(def *CRD, name string) {
	for i := range def.Spec.Versions {
		def.Spec.Versions[i].Storage = def.Spec.Versions[i].Name == name
	}
}

func storedOnlyIn(def *CRD, version string) bool {
	return slices.Equal(def.Status.StoredVersions, []string{version})
}

// retiring returns the versions of live that the goal removes or stops serving.
func retiring(live, goal *CRD) []string {
	var names []string
	for _, version := range live.Spec.Versions {
		if Version(goal, version.Name) == nil || version.Served && !Serves(goal, version.Name) {
			names = append(names, version.Name)
		}
	}
	return names
}
