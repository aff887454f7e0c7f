// Package crdtest sets up CRDs, objects and conversion webhooks on a test cluster.
package crdtest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/testcluster"
)

const (
	// casesAtOnce is above the number of cores, since a case mostly waits for the API server.
	casesAtOnce = 8
	patience    = time.Minute
)

// Fixture is one test's own API group, with the CRD of Widgets in it.
type Fixture struct {
	*testing.T
	Cluster *testcluster.Cluster
	Client  *kube.Client
	Group   string
}

// New makes a group on the shared cluster.
func New(t *testing.T) *Fixture {
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	return &Fixture{T: t, Cluster: cluster, Client: client, Group: cluster.Group(t)}
}

// Each runs named cases side by side, each with a fixture of its own.
func Each[T any](t *testing.T, cases map[string]T, run func(*Fixture, T)) {
	var group errgroup.Group
	group.SetLimit(casesAtOnce)
	for name, c := range cases {
		group.Go(func() error {
			t.Run(name, func(t *testing.T) { run(New(t), c) })
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

// Name returns the name of the CRD of Widgets.
func (f *Fixture) Name() string { return "widgets." + f.Group }

// Widgets defines the CRD. Each version reads "name schema", where the schema is YAML for the root's properties.
// A * after the name marks the storage version, and a - one that is not served.
func (f *Fixture) Widgets(versions ...string) *crd.CRD {
	def := &crd.CRD{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: f.Group, Scope: apiextensionsv1.NamespaceScoped,
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"},
	}}
	def.Name = f.Name()
	for _, text := range versions {
		name, properties, _ := strings.Cut(strings.ReplaceAll(text, "\t", " "), " ")
		version := apiextensionsv1.CustomResourceDefinitionVersion{
			Name: strings.TrimRight(name, "*-"), Served: !strings.Contains(name, "-"), Storage: strings.Contains(name, "*") || len(versions) == 1,
			Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
		}
		require.NoError(f, yaml.UnmarshalStrict(fmt.Appendf(nil, "openAPIV3Schema: {type: object, properties: {%s}}", properties), &version.Schema))
		def.Spec.Versions = append(def.Spec.Versions, version)
	}
	return def
}

// Spec returns the root's properties for a spec with the given fields.
func Spec(fields string) string { return "spec: {type: object, properties: {" + fields + "}}" }

// CRDs returns the API of CRDs.
func (f *Fixture) CRDs() kube.API[crd.CRD] { return kube.For[crd.CRD](f.Client, kube.CRDs, "") }

// Live reads the CRD of Widgets.
func (f *Fixture) Live() *crd.CRD {
	live, err := f.CRDs().Get(f.Context(), f.Name())
	require.NoError(f, err)
	return live
}

// Install creates CRDs as Helm would, and waits until they are served.
func (f *Fixture) Install(defs ...*crd.CRD) {
	_, err := crd.Expand(f.Context(), f.Client, f.To(defs...))
	require.NoError(f, err)
}

// Overwrite replaces the spec of the CRD of Widgets with no care for its objects, and waits until that is served.
func (f *Fixture) Overwrite(def *crd.CRD) {
	patch, err := kjson.Marshal(map[string]apiextensionsv1.CustomResourceDefinitionSpec{"spec": def.Spec})
	require.NoError(f, err)
	_, err = f.CRDs().Patch(f.Context(), def.Name, types.MergePatchType, patch, kube.Write{FieldManager: "helm"})
	require.NoError(f, err)
	// Expanding to what is there writes nothing, and waits.
	_, err = crd.Expand(f.Context(), f.Client, crd.Transition{Target: []crd.CRD{*f.Live()}})
	require.NoError(f, err)
}

// PatchCRD sends a merge patch in YAML to the CRD of Widgets.
func (f *Fixture) PatchCRD(patch string, w kube.Write) {
	_, err := f.CRDs().Patch(f.Context(), f.Name(), types.MergePatchType, f.json(patch), w)
	require.NoError(f, err)
}

// To returns the transition from the live CRDs to the given ones.
func (f *Fixture) To(targets ...*crd.CRD) crd.Transition {
	t := crd.Transition{Run: testcluster.Name("run"), FieldManager: "helm"}
	for _, target := range targets {
		live, err := f.CRDs().Find(f.Context(), target.Name)
		require.NoError(f, err)
		if live != nil {
			t.Before = append(t.Before, *live)
		}
		t.Target = append(t.Target, *target)
	}
	return t
}

// Objects returns the API of Widgets in the default namespace.
func (f *Fixture) Objects(version string) kube.API[unstructured.Unstructured] {
	return kube.For[unstructured.Unstructured](f.Client, schema.GroupVersionResource{Group: f.Group, Version: version, Resource: "widgets"}, "default")
}

// Widget builds an object from the YAML of its content.
func (f *Fixture) Widget(version, name, content string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: f.YAML(content)}
	object.SetGroupVersionKind(schema.GroupVersionKind{Group: f.Group, Version: version, Kind: "Widget"})
	object.SetName(name)
	return object
}

// Apply writes a Widget by server-side apply as the manager "user", and its status, if it has one, as "operator".
func (f *Fixture) Apply(version, name, content string) {
	object := f.Widget(version, name, content)
	body, err := object.MarshalJSON()
	require.NoError(f, err)
	f.soon(func(attempt *assert.CollectT) {
		_, err := f.Objects(version).Patch(f.Context(), name, types.ApplyPatchType, body, kube.Write{FieldManager: "user"})
		assert.NoError(attempt, err)
	})
	if object.Object["status"] != nil {
		_, err = f.Objects(version).Patch(f.Context(), name, types.MergePatchType, body, kube.Write{FieldManager: "operator", Subresource: "status"})
		require.NoError(f, err)
	}
}

// Get reads a Widget.
func (f *Fixture) Get(version, name string) (object *unstructured.Unstructured) {
	f.Helper()
	f.soon(func(attempt *assert.CollectT) {
		var err error
		object, err = f.Objects(version).Get(f.Context(), name)
		assert.NoError(attempt, err)
	})
	return object
}

// Holds requires that a Widget has exactly the given content.
func (f *Fixture) Holds(version, name, content string) {
	f.Helper()
	wanted := f.YAML(content)
	f.soon(func(attempt *assert.CollectT) {
		object, err := f.Objects(version).Get(f.Context(), name)
		require.NoError(attempt, err)
		assert.Equal(attempt, wanted, Content(object.Object))
	})
}

// soon allows for the moment that the API server takes to use a CRD's new schema, which discovery does not show.
func (f *Fixture) soon(condition func(*assert.CollectT)) {
	f.Helper()
	require.EventuallyWithT(f, condition, patience, 50*time.Millisecond)
}

// Stored counts the Widgets in etcd by version.
func (f *Fixture) Stored() map[string]int { return f.Cluster.StoredVersions(f, f.Group, "widgets") }

// Through returns a client whose requests pass through intercept.
func (f *Fixture) Through(intercept func(*http.Request, http.RoundTripper) (*http.Response, error)) *kube.Client {
	config := f.Cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return interceptor{next, intercept} })
	client, err := kube.New(config)
	require.NoError(f, err)
	return client
}

type interceptor struct {
	next      http.RoundTripper
	intercept func(*http.Request, http.RoundTripper) (*http.Response, error)
}

func (i interceptor) RoundTrip(r *http.Request) (*http.Response, error) {
	return i.intercept(r, i.next)
}

// YAML decodes a document as the API server would.
func (f *Fixture) YAML(text string) (object map[string]any) {
	require.NoError(f, kjson.Unmarshal(f.json(text), &object))
	return object
}

func (f *Fixture) json(text string) []byte {
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(f, err)
	return data
}

// Content returns an object without its apiVersion, kind and metadata.
func Content(object map[string]any) map[string]any {
	content := map[string]any{}
	for key, value := range object {
		if key != "apiVersion" && key != "kind" && key != "metadata" {
			content[key] = value
		}
	}
	return content
}

// Serious returns "severity id" for each block and warning, with the name of the CRD of Widgets left out.
func (f *Fixture) Serious(findings []finding.Finding) (lines []string) {
	for _, found := range findings {
		if found.Severity != finding.SeverityInfo {
			lines = append(lines, string(found.Severity)+" "+strings.Replace(found.ID, ":"+f.Name(), "", 1))
		}
	}
	return lines
}
