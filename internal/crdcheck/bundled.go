package crdcheck

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
	"belay/internal/finding"
)

// checkBundled judges the release's own custom resources, which cannot be dry-run while their CRD is still the old one.
func (k *checker) checkBundled(ctx context.Context, r crd.Route) ([]finding.Finding, error) {
	var tally crd.Tally
	predictors := map[string]*Predictor{}
	for _, object := range k.Rendered {
		kind := object.GroupVersionKind()
		if kind.Group != r.To.Spec.Group || kind.Kind != r.To.Spec.Names.Kind {
			continue
		}
		if !crd.Serves(r.To, kind.Version) {
			tally.Add(crd.ObjectRef(r.To, object), bundledInvalid(r.To, kind.Version, "its CRD does not serve "+kind.Version))
			continue
		}
		if predictors[kind.Version] == nil {
			predictor, err := k.server.Predictor(r.To, kind.Version)
			if err != nil {
				return nil, err
			}
			predictors[kind.Version] = predictor
		}
		tally.Add(crd.ObjectRef(r.To, object), bundledFindings(ctx, r.To, predictors[kind.Version], object)...)
	}
	return tally.Findings(), nil
}

func bundledFindings(ctx context.Context, def *crd.CRD, predictor *Predictor, object *unstructured.Unstructured) (found []finding.Finding) {
	content, version := maps.Clone(object.Object), object.GroupVersionKind().Version
	subresources := crd.Version(def, version).Subresources
	ignoresStatus := subresources != nil && subresources.Status != nil
	if ignoresStatus {
		delete(content, "status")
	}
	prediction := predictor.Predict(ctx, content)
	for _, v := range prediction.Violations {
		if first, _, _ := strings.Cut(v.Path, "."); first != "status" || !ignoresStatus {
			found = append(found, bundledInvalid(def, cmp.Or(v.Path, version), fmt.Sprintf("in version %s, %s %s", version, cmp.Or(v.Path, "the object"), v.Reason)))
		}
	}
	for _, d := range prediction.Differences {
		if d.Dropped && d.Before != nil {
			found = append(found, finding.Warn(finding.BundledPruned, def.Name+":"+d.Path, crd.Ref(def),
				fmt.Sprintf("The release sets %s in these objects, but version %s has no such field.", d.Path, version),
				"Check whether one of your values sets the field, and what replaces it."))
		}
	}
	return found
}

func bundledInvalid(def *crd.CRD, subject, reason string) finding.Finding {
	return finding.Block(finding.BundledInvalid, def.Name+":"+subject, crd.Ref(def),
		"The release ships objects that would be refused: "+reason+".", "Correct the values that these objects are rendered from.")
}
