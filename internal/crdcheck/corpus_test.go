package crdcheck_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/crdcheck"
	"belay/internal/finding"
	"belay/internal/kube"
)

// TestCorpus runs real releases. Each folder of BELAY_CORPUS has the CRDs in old/ and new/, examples in objects/,
// and a SOURCE.txt that says "class: routine" if the upgrade is harmless.
func TestCorpus(t *testing.T) {
	root := os.Getenv("BELAY_CORPUS")
	if root == "" {
		t.Skip("BELAY_CORPUS is not set")
	}
	sources, err := filepath.Glob(filepath.Join(root, "*", "SOURCE.txt"))
	require.NoError(t, err)
	require.NotEmpty(t, sources)
	for _, source := range sources {
		dir := filepath.Dir(source)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			f := crdtest.New(t)
			old := definitions(f, filepath.Join(dir, "old"))
			f.Install(old...)
			createExamples(f, old, filepath.Join(dir, "objects"))

			findings, seen := requirePredictionsHold(f, f.To(definitions(f, filepath.Join(dir, "new"))...), func() {})
			require.NotZero(t, seen.objects)
			t.Logf("%+v %v", seen, f.Serious(findings))
			description, err := os.ReadFile(source)
			require.NoError(t, err)
			if bytes.Contains(description, []byte("class: routine")) {
				assert.False(t, slices.ContainsFunc(findings, func(found finding.Finding) bool { return found.Severity == finding.SeverityBlock }))
			}
		})
	}
}

func documents[T any](f *crdtest.Fixture, dir string) (all []*T) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	require.NoError(f, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(f, err)
		data, err := yaml.YAMLToJSON(text)
		require.NoError(f, err, path)
		document := new(T)
		require.NoError(f, json.Unmarshal(data, document), path)
		all = append(all, document)
	}
	return all
}

// definitions moves the CRDs into the fixture's group, and drops conversion webhooks, which do not run here.
func definitions(f *crdtest.Fixture, dir string) []*crd.CRD {
	defs := documents[crd.CRD](f, dir)
	for _, def := range defs {
		def.Name, def.Spec.Group, def.Spec.Conversion = def.Name+"."+f.Group, def.Spec.Group+"."+f.Group, nil
	}
	return defs
}

// createExamples also compares the prediction for each example with the answer, refusals included.
func createExamples(f *crdtest.Fixture, defs []*crd.CRD, dir string) {
	predictors := map[schema.GroupVersionKind]*crdcheck.Predictor{}
	for i, object := range documents[unstructured.Unstructured](f, dir) {
		kind := object.GroupVersionKind()
		kind.Group += "." + f.Group
		at := slices.IndexFunc(defs, func(def *crd.CRD) bool { return def.Spec.Group == kind.Group && def.Spec.Names.Kind == kind.Kind })
		require.GreaterOrEqual(f, at, 0, kind)
		example := &unstructured.Unstructured{Object: crdtest.Content(object.Object)}
		example.SetGroupVersionKind(kind)
		example.SetName(fmt.Sprint("example", i))
		if defs[at].Spec.Scope == apiextensionsv1.NamespaceScoped {
			example.SetNamespace("default")
		}
		if predictors[kind] == nil {
			predictors[kind] = predictorOf(f, defs[at], kind.Version)
		}
		violations := predictors[kind].Predict(f.Context(), example.Object).Violations
		_, err := objectsOf(f, defs[at], kind.Version, example.GetNamespace()).Create(f.Context(), example, kube.Write{FieldManager: "user"})
		assert.Equal(f, err != nil, len(violations) > 0, "%s: predicted %v, got %v", object.GetName(), violations, err)
	}
}
