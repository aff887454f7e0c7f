package crdcheck

import (
	"context"
	"fmt"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"belay/internal/crd"
	"belay/internal/crd/shape"
)

// Predictor tells what the API server does with objects under one version of a CRD. It is safe for concurrent use.
type Predictor struct {
	structure *shape.Structure
	openAPI   validation.SchemaValidator
	// rules compiles the CEL rules at first use, which can take a second.
	rules func() *cel.Validator
	scale *apiextensionsv1.CustomResourceSubresourceScale
}

// Prediction is what becomes of one object.
type Prediction struct {
	// Object is the pruned and defaulted copy, with no metadata but its name.
	Object map[string]any
	// Differences leads from the given object to that copy.
	Differences []shape.Difference
	// Violations is empty if the object, status included, could be created again.
	Violations []Violation
}

// Predictor prepares the API server's own pruning, defaulting and validation for a version.
func (s Server) Predictor(def *crd.CRD, version string) (*Predictor, error) {
	declared := crd.Version(def, version)
	if declared == nil {
		return nil, fmt.Errorf("CRD %s has no version %s", def.Name, version)
	}
	p, err := s.compile(crd.SchemaOf(def, version))
	if err != nil {
		return nil, fmt.Errorf("the schema of CRD %s, version %s: %w", def.Name, version, err)
	}
	p.scale = scaleOf(declared)
	return p, nil
}

func (s Server) compile(declared *shape.Schema) (*Predictor, error) {
	structure, err := shape.StructureOf(declared)
	if err != nil {
		return nil, err
	}
	structure = structure.DeepCopy()
	if err := defaulting.PruneDefaults(structure); err != nil {
		return nil, err
	}
	// A computed message can quote stored values, which findings never hold.
	(&schema.Visitor{Structural: func(node *schema.Structural) bool {
		for i := range node.XValidations {
			node.XValidations[i].MessageExpression = ""
		}
		return false
	}}).Visit(structure)
	openAPI, err := s.validator(declared)
	rules := sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structure, true, celconfig.PerCallLimit) })
	return &Predictor{structure: structure, openAPI: openAPI, rules: rules}, err
}

// Predict leaves the object as it is. The object's own apiVersion, kind and metadata are not judged.
func (p *Predictor) Predict(ctx context.Context, object map[string]any) Prediction {
	return p.predictFrom(ctx, object, p.structure)
}

func (p *Predictor) predictFrom(ctx context.Context, object map[string]any, readAs *shape.Structure) Prediction {
	coerced, malformed := p.coerce(object)
	return Prediction{
		Object:      coerced,
		Differences: shape.Compare(object, coerced, readAs, p.structure),
		Violations:  append(malformed, p.validate(ctx, coerced)...),
	}
}

// coerce follows the order in which the API server decodes an object.
func (p *Predictor) coerce(object map[string]any) (map[string]any, []Violation) {
	coerced := make(map[string]any, len(object))
	for key, value := range object {
		if key == "metadata" {
			coerced[key] = identityOf(value)
		} else {
			coerced[key] = runtime.DeepCopyJSONValue(value)
		}
	}
	pruning.Prune(coerced, p.structure, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(coerced, p.structure)
	var malformed []Violation
	if err := objectmeta.Coerce(nil, coerced, p.structure, false, false); err != nil {
		malformed = append(malformed, p.violation(coerced, err.Field, "resource", "is not valid in an embedded resource"))
	}
	defaulting.Default(coerced, p.structure)
	return coerced, malformed
}

// identityOf returns the only parts of an object's metadata that a schema can have rules for.
func identityOf(metadata any) map[string]any {
	all, _ := metadata.(map[string]any)
	identity := map[string]any{}
	for _, key := range []string{"name", "generateName"} {
		if value, set := all[key]; set {
			identity[key] = value
		}
	}
	return identity
}

func scaleOf(version *apiextensionsv1.CustomResourceDefinitionVersion) *apiextensionsv1.CustomResourceSubresourceScale {
	if version.Subresources == nil {
		return nil
	}
	return version.Subresources.Scale
}
