package chart

import (
	"cmp"
	"fmt"
	"strings"
)

// CRD describes a CustomResourceDefinition in the group ${GROUP}. The zero value is Widget, version v1.
// Schemas and metadata are YAML in flow style.
type CRD struct {
	Kind string
	// Versions default to v1 alone.
	Versions []Version
	// Spec and Status list the properties, for the versions that do not have their own.
	Spec, Status string
	// Rule is a CEL rule on the spec.
	Rule          string
	Annotations   string
	ClusterScoped bool
}

// Version is one of a CRD's versions. A lone version is the storage version.
type Version struct {
	Name     string
	Storage  bool
	Unserved bool
	Spec     string
}

// DefaultSpec is the spec of a CRD that names none.
const DefaultSpec = "size: {type: integer}, mode: {type: string}"

// YAML returns the manifest.
func (c CRD) YAML() string {
	kind := cmp.Or(c.Kind, "Widget")
	scope := "Namespaced"
	if c.ClusterScoped {
		scope = "Cluster"
	}
	text := fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]ss.${GROUP}
  annotations: { %[4]s }
spec:
  group: ${GROUP}
  scope: %[3]s
  names: {kind: %[2]s, plural: %[1]ss}
  versions:
`, strings.ToLower(kind), kind, scope, c.Annotations)

	versions := c.Versions
	if len(versions) == 0 {
		versions = []Version{{Name: "v1"}}
	}
	rules := ""
	if c.Rule != "" {
		rules = fmt.Sprintf(", x-kubernetes-validations: [{rule: %q}]", c.Rule)
	}
	for _, v := range versions {
		text += fmt.Sprintf(`    - name: %s
      served: %t
      storage: %t
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: { %s }%s}
            status: {type: object, properties: { %s }}
`, v.Name, !v.Unserved, v.Storage || len(versions) == 1, cmp.Or(v.Spec, c.Spec, DefaultSpec), rules, cmp.Or(c.Status, "externalID: {type: string}"))
	}
	return text
}
