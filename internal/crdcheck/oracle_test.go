package crdcheck_test

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/crd/shape"
	"belay/internal/crdcheck"
	"belay/internal/finding"
	"belay/internal/kube"
)

func objectsOf(f *crdtest.Fixture, def *crd.CRD, version, namespace string) kube.API[unstructured.Unstructured] {
	return kube.For[unstructured.Unstructured](f.Client, crd.ResourceOf(def, version), namespace)
}

func predictorOf(f *crdtest.Fixture, def *crd.CRD, version string) *crdcheck.Predictor {
	server, err := crdcheck.ServerOf(f.Context(), f.Client)
	require.NoError(f, err)
	predictor, err := server.Predictor(def, version)
	require.NoError(f, err)
	return predictor
}

// admitted asks the API server whether the object's content is valid in a version.
func admitted(t require.TestingT, f *crdtest.Fixture, def *crd.CRD, version string, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	fresh := &unstructured.Unstructured{Object: crdtest.Content(object.Object)}
	fresh.SetGroupVersionKind(schema.GroupVersionKind{Group: def.Spec.Group, Version: version, Kind: def.Spec.Names.Kind})
	fresh.SetName(object.GetName() + "-x")
	created, err := objectsOf(f, def, version, object.GetNamespace()).Create(f.Context(), fresh, kube.Write{DryRun: true})
	require.True(t, err == nil || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err), "%v", err)
	return created, err
}

// outcome counts the live objects of an upgrade, and those that it harms.
type outcome struct{ objects, pruned, invalid int }

// requirePredictionsHold plans the transition, forces it through, and compares what was foretold of each object with
// what the API server does. It calls expanded between Expand and Contract.
func requirePredictionsHold(f *crdtest.Fixture, t crd.Transition, expanded func()) ([]finding.Finding, outcome) {
	findings := check(f, t, crdcheck.Options{})
	for _, found := range findings {
		require.NotEqual(f, finding.CRDRefused, found.Kind(), found.Message)
		t.Accept = append(t.Accept, found.ID)
	}
	routes, err := t.Routes()
	require.NoError(f, err)
	live := make([][]*unstructured.Unstructured, len(routes))
	for i, r := range routes {
		if r.From != nil {
			live[i], err = objectsOf(f, r.From, crd.Storage(r.From), "").List(f.Context(), kube.Selection{})
			require.NoError(f, err)
		}
	}

	_, err = crd.Expand(f.Context(), f.Client, t)
	require.NoError(f, err)
	expanded()
	report, err := crd.Contract(f.Context(), f.Client, t)
	require.NoError(f, err)
	for _, found := range report.Findings {
		require.NotEqual(f, finding.SchemaKeptWide, found.Kind(), "the plan missed a loss: %s", found.ID)
	}

	var total outcome
	for i, r := range routes {
		again := f.To(r.To)
		require.False(f, again.Changes(crd.Route{From: &again.Before[0], To: r.To}), "%s is what the release ships", r.To.Name)
		predictor := predictorOf(f, r.To, crd.Storage(r.To))
		reported := func(kinds ...finding.Kind) bool {
			return slices.ContainsFunc(findings, func(found finding.Finding) bool {
				return found.Object == crd.Ref(r.To) && slices.Contains(kinds, found.Kind())
			})
		}
		var here outcome
		for _, object := range live[i] {
			prediction := predictor.Predict(f.Context(), object.Object)
			requireServerAgrees(f, r.To, object, prediction)
			here.objects++
			if slices.ContainsFunc(prediction.Differences, func(d shape.Difference) bool { return d.Dropped }) {
				here.pruned++
			}
			if len(prediction.Violations) > 0 {
				here.invalid++
			}
		}
		assert.Equal(f, here.pruned > 0, reported(finding.ValueLost, finding.DefaultLost), "%s: %v", r.To.Name, findings)
		assert.Equal(f, here.invalid > 0, reported(finding.ValueInvalid, finding.ValueRetyped), "%s: %v", r.To.Name, findings)
		total = outcome{total.objects + here.objects, total.pruned + here.pruned, total.invalid + here.invalid}
	}
	return findings, total
}

// requireServerAgrees allows a moment, since nothing shows when the API server has taken up a changed schema.
func requireServerAgrees(f *crdtest.Fixture, def *crd.CRD, object *unstructured.Unstructured, prediction crdcheck.Prediction) {
	require.EventuallyWithT(f, func(t *assert.CollectT) {
		after, err := objectsOf(f, def, crd.Storage(def), object.GetNamespace()).Get(f.Context(), object.GetName())
		require.NoError(t, err)
		require.Equal(t, object.GetUID(), after.GetUID())
		require.Equal(t, crdtest.Content(prediction.Object), crdtest.Content(after.Object), object.GetName())
		_, refusal := admitted(t, f, def, crd.Storage(def), object)
		require.Equal(t, refusal != nil, len(prediction.Violations) > 0, "%s: predicted %v, got %v", object.GetName(), prediction.Violations, refusal)
	}, 30*time.Second, 200*time.Millisecond)
}
