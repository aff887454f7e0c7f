package crdcheck

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"belay/internal/crd/shape"
)

const (
	wrongType = "type"
	noField   = "<nil>"
)

// Violation is one rule that an object breaks.
type Violation struct {
	// Path is in the form of shape.Difference.Path, and empty for the whole object.
	Path string
	// Reason is made of the schema's words alone, never the object's.
	Reason string

	// field and rule are equal for the same fault under two schemas.
	field, rule string
}

// Retyped reports whether the value has another JSON type than the schema's.
func (v Violation) Retyped() bool { return v.rule == wrongType }

// The validators' messages quote values, so only these parts of them are passed on.
var (
	typeMessage     = regexp.MustCompile(`^.*? in body (must be of type ([\w,-]+))`)
	boundMessage    = regexp.MustCompile(`(?s)^.*? in body ((should [a-z ]+).*)`)
	junctionMessage = regexp.MustCompile(`^("(?:[^"\\]|\\.)*") (must (?:not )?validate [a-z ]+\(\w+\))`)
	failureMessage  = regexp.MustCompile(`(?s)^.*(?:evaluating|for(?: validation)?) rule: (.*)`)
	jsonTypes       = []string{"string", "integer", "number", "boolean", "object", "array"}
)

func (p *Predictor) validate(ctx context.Context, object map[string]any) []Violation {
	var found []Violation
	for _, err := range validation.ValidateCustomResource(nil, object, p.openAPI) {
		found = append(found, p.schemaViolation(object, err))
	}
	for _, err := range objectmeta.Validate(ctx, nil, object, p.structure, false) {
		found = append(found, p.violation(object, err.Field, "resource", "is not valid in an embedded resource"))
	}
	for _, err := range listtype.ValidateListSetsAndMaps(nil, p.structure, object) {
		found = append(found, p.violation(object, err.Field, "unique", "must be unique in its list"))
	}
	found = append(found, p.scaleViolations(object)...)
	if rules := p.rules(); rules != nil && !slices.ContainsFunc(found, Violation.Retyped) {
		errs, _ := rules.Validate(ctx, nil, p.structure, object, nil, celconfig.RuntimeCELCostBudget)
		for _, err := range errs {
			// Whether a rule compiles is for the cluster's own version of CEL to say, in the dry run.
			if !strings.HasPrefix(err.Detail, "rule compile") {
				found = append(found, p.ruleViolation(object, err))
			}
		}
	}
	return found
}

func (p *Predictor) schemaViolation(object map[string]any, err *field.Error) Violation {
	if err.Type != field.ErrorTypeInvalid && err.Type != field.ErrorTypeTypeInvalid {
		reason := "breaks a rule (" + err.Detail + ")"
		if err.Type == field.ErrorTypeRequired {
			reason = "is required"
		}
		return p.violation(object, err.Field, string(err.Type), reason)
	}
	if match := junctionMessage.FindStringSubmatch(err.Detail); match != nil {
		at, _ := strconv.Unquote(match[1])
		return p.violation(object, strings.TrimPrefix(at, "."), match[2], match[2])
	}
	if match := typeMessage.FindStringSubmatch(err.Detail); match != nil {
		if first, _, _ := strings.Cut(match[2], ","); slices.Contains(jsonTypes, first) {
			return p.violation(object, err.Field, wrongType, match[1])
		}
		return p.violation(object, err.Field, "format", "must have the format "+match[2])
	}
	if match := boundMessage.FindStringSubmatch(err.Detail); match != nil {
		return p.violation(object, err.Field, match[2], match[1])
	}
	return p.violation(object, err.Field, "other", "does not fit its schema")
}

func (p *Predictor) ruleViolation(object map[string]any, err *field.Error) Violation {
	rule := strings.TrimPrefix(err.Detail, "failed rule: ")
	if match := failureMessage.FindStringSubmatch(err.Detail); match != nil {
		rule = match[1]
	}
	return p.violation(object, err.Field, "cel "+rule, "breaks a CEL rule ("+rule+")")
}

func (p *Predictor) scaleViolations(object map[string]any) (found []Violation) {
	if p.scale == nil {
		return nil
	}
	for _, path := range []string{p.scale.SpecReplicasPath, p.scale.StatusReplicasPath} {
		path = strings.TrimPrefix(path, ".")
		if replicas, _, err := unstructured.NestedInt64(object, strings.Split(path, ".")...); err != nil || replicas < 0 || replicas > math.MaxInt32 {
			found = append(found, p.violation(object, path, "scale", "must be a count of replicas for the scale subresource"))
		}
	}
	if p.scale.LabelSelectorPath != nil {
		path := strings.TrimPrefix(*p.scale.LabelSelectorPath, ".")
		if _, _, err := unstructured.NestedString(object, strings.Split(path, ".")...); err != nil {
			found = append(found, p.violation(object, path, "scale", "must be a label selector for the scale subresource"))
		}
	}
	return found
}

func (p *Predictor) violation(object map[string]any, at, rule, reason string) Violation {
	v := Violation{Reason: reason, field: at, rule: rule}
	if at != noField && at != "" {
		v.Path = shape.Generalize(at, object, p.structure)
	}
	return v
}
