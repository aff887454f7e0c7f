package crdcheck

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"belay/internal/crd/shape"
	"belay/internal/kube"
)

// numericFormats is the first Kubernetes taken to check formats such as int32. The linked code always does; 1.35 does not.
var numericFormats = version.MajorMinor(1, 36)

// Server stands for a cluster's API server in predictions, which depend on the formats that its version checks.
type Server struct{ version *version.Version }

// ServerOf asks the cluster for its version.
func ServerOf(ctx context.Context, c *kube.Client) (Server, error) {
	body, err := c.Do(ctx, kube.Request{Path: "/version"})
	if err != nil {
		return Server{}, fmt.Errorf("reading the API server's version: %w", err)
	}
	var info apiversion.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return Server{}, err
	}
	parsed, err := version.ParseGeneric(info.GitVersion)
	return Server{parsed}, err
}

func (s Server) validator(declared *shape.Schema) (validation.SchemaValidator, error) {
	schema, err := shape.Internal(declared)
	if err != nil {
		return nil, err
	}
	dropUnknownFormat := validation.StripUnsupportedFormatsPostProcessorForVersion(s.version)
	var converted spec.Schema
	err = validation.ConvertJSONSchemaPropsWithPostProcess(schema, &converted, func(node *spec.Schema) error {
		if s.version.LessThan(numericFormats) && (node.Type.Contains("integer") || node.Type.Contains("number")) {
			node.Format = ""
		}
		return dropUnknownFormat(node)
	})
	return validation.NewSchemaValidatorFromOpenAPI(&converted), err
}
