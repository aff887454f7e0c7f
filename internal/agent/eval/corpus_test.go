// Package eval_test scores review on real releases. See docs/agent.md.
package eval_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"belay/internal/agent/evidence"
	"belay/internal/agent/usage"
	"belay/internal/crd"
	"belay/internal/crd/shape"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/release"
	"belay/internal/source"
)

// labels are one folder's relevant changes.
type labels struct {
	Notes   string `json:"notes"`
	Changes []struct {
		What  string   `json:"what"`
		Lines [][2]int `json:"lines"`
	} `json:"changes"`
}

// covering returns the index of the change that a line belongs to, or -1.
func (l labels) covering(line int) int {
	for i, change := range l.Changes {
		if slices.ContainsFunc(change.Lines, func(span [2]int) bool { return span[0] <= line && line <= span[1] }) {
			return i
		}
	}
	return -1
}

func read[T any](t *testing.T, path string) T {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	data, err := yaml.YAMLToJSON(text)
	require.NoError(t, err, path)
	var value T
	require.NoError(t, json.Unmarshal(data, &value), path)
	return value
}

func readAll[T any](t *testing.T, dir string) (all []T) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	require.NoError(t, err)
	for _, path := range paths {
		all = append(all, read[T](t, path))
	}
	return all
}

// load makes a case of a folder named operator_old_new, which has notes.md, the CRDs in old/ and new/, and examples in objects/.
func load(t *testing.T, dir string, l labels) *evidence.Case {
	text, err := os.ReadFile(filepath.Join(dir, "notes.md"))
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(fmt.Sprintf("%x", sha256.Sum256(text)), l.Notes), "these are not the notes that were labelled")
	name := strings.Split(filepath.Base(dir), "_")
	c := &evidence.Case{
		Record: &record.Record{Release: release.ID{Name: name[0], Namespace: "default"}}, Profile: &profile.Profile{}, Plan: &record.Plan{},
		Notes: []source.Note{{Version: name[2], Title: "Release notes", Text: string(text)}},
	}
	c.Record.Installed.Version, c.Record.Target.Version = name[1], name[2]
	c.Plan.From.CRDs, c.Plan.To.CRDs = readAll[crd.CRD](t, filepath.Join(dir, "old")), readAll[crd.CRD](t, filepath.Join(dir, "new"))
	examples, stored := readAll[unstructured.Unstructured](t, filepath.Join(dir, "objects")), map[string][]*unstructured.Unstructured{}
	for i := range c.Plan.From.CRDs {
		def := &c.Plan.From.CRDs[i]
		def.Status.StoredVersions = []string{crd.Storage(def)}
		for _, example := range examples {
			if kind := example.GroupVersionKind(); kind.Group == def.Spec.Group && kind.Kind == def.Spec.Names.Kind {
				stored[def.Name] = append(stored[def.Name], asStored(t, def, example))
			}
		}
	}
	scan := func(_ context.Context, def *crd.CRD, visit func(*unstructured.Unstructured) error) error {
		for _, object := range stored[def.Name] {
			if err := visit(object); err != nil {
				return err
			}
		}
		return nil
	}
	c.Survey = func(ctx context.Context, terms []usage.Term) usage.Survey {
		return usage.Take(ctx, c.Plan, scan, terms)
	}
	return c.Masked(&redact.Secrets{})
}

// asStored prunes and defaults an example with the API server's own code.
func asStored(t *testing.T, def *crd.CRD, example unstructured.Unstructured) *unstructured.Unstructured {
	schema, err := shape.Internal(crd.SchemaOf(def, example.GroupVersionKind().Version))
	require.NoError(t, err)
	structure, err := structural.NewStructural(schema)
	require.NoError(t, err)
	object := example.DeepCopy()
	pruning.Prune(object.Object, structure, true)
	defaulting.Default(object.Object, structure)
	object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "user", APIVersion: example.GetAPIVersion()}})
	return object
}
