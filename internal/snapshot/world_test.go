package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/testcluster"
)

const (
	patience = 5 * time.Minute
	tick     = 100 * time.Millisecond
	anything = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
)

// world is a namespace and a Widget CRD on a real cluster.
type world struct {
	testing.TB
	client           *kube.Client
	namespace, group string
	store            Store
}

func newWorld(t testing.TB) *world {
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	w := &world{TB: t, client: client, namespace: cluster.Namespace(t), group: cluster.Group(t)}
	w.store = w.open(profile.Backup{}, nil)
	return w
}

func secretsOf(secrets map[string]map[string][]byte) SecretReader {
	return func(_ context.Context, name string) (map[string][]byte, error) {
		if data, found := secrets[name]; found {
			return data, nil
		}
		return nil, os.ErrNotExist
	}
}

func (w *world) open(settings profile.Backup, secrets map[string]map[string][]byte) Store {
	store, err := OpenStore(w.Context(), w.client, w.namespace, settings, secretsOf(secrets))
	require.NoError(w, err)
	return store
}

func (w *world) crdName() string { return "widgets." + w.group }

func (w *world) crds() kube.API[unstructured.Unstructured] {
	return kube.For[unstructured.Unstructured](w.client, kube.CRDs, "")
}

func (w *world) widgets() kube.API[unstructured.Unstructured] {
	return kube.For[unstructured.Unstructured](w.client, schema.GroupVersionResource{Group: w.group, Version: "v1", Resource: "widgets"}, w.namespace)
}

func (w *world) secrets() kube.API[unstructured.Unstructured] {
	return kube.For[unstructured.Unstructured](w.client, kube.Secrets, w.namespace)
}

func (w *world) json(text string) []byte {
	converted, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(w, err, text)
	return converted
}

func (w *world) object(text string) *unstructured.Unstructured {
	object, err := decodeObject(w.json(text))
	require.NoError(w, err)
	return object
}

// define writes the CRD, and waits until a default that is unique to this call shows that the server uses it,
// and until discovery lists it.
func (w *world) define(spec, status string) *apiextensionsv1.CustomResourceDefinition {
	stamp := testcluster.Name("s")
	body := w.json(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {
      spec: %s, status: %s, probe: {type: object, properties: {stamp: {type: string, default: %s}}}}}}}`, w.crdName(), w.group, spec, status, stamp))
	_, err := w.crds().Patch(w.Context(), w.crdName(), types.ApplyPatchType, body, kube.Write{FieldManager: "helm", Force: true})
	require.NoError(w, err)
	probe := w.widget("probe", "probe: {}")
	require.EventuallyWithT(w, func(t *assert.CollectT) {
		reply, err := w.widgets().Create(w.Context(), probe, kube.Write{DryRun: true})
		require.NoError(t, err)
		assert.Equal(t, stamp, mapAt(reply.Object, "probe")["stamp"])
		groups, err := apiGroups(w.Context(), w.client)
		require.NoError(t, err)
		assert.True(t, slices.ContainsFunc(groups, func(group metav1.APIGroup) bool { return group.Name == w.group }))
		_, err = w.client.Resolve(w.Context(), probe.GroupVersionKind())
		assert.NoError(t, err)
	}, patience, tick)
	crd := &apiextensionsv1.CustomResourceDefinition{}
	require.NoError(w, json.Unmarshal(body, crd))
	return crd
}

func (w *world) widget(name, content string) *unstructured.Unstructured {
	object := w.object(fmt.Sprintf("{apiVersion: %s/v1, kind: Widget, %s}", w.group, content))
	object.SetName(name)
	return object
}

// create writes the object as a user, and its status as the operator.
func (w *world) create(object *unstructured.Unstructured) *unstructured.Unstructured {
	live, err := w.widgets().Create(w.Context(), object, kube.Write{FieldManager: "author"})
	require.NoError(w, err)
	if status, has := object.Object["status"]; has {
		live.Object["status"] = status
		live, err = w.widgets().Update(w.Context(), live.GetName(), live, kube.Write{FieldManager: "operator", Subresource: "status"})
		require.NoError(w, err)
	}
	return live
}

// write takes "manager: merge patch". A manager that ends in /status writes the status, and one that ends in /apply applies.
func (w *world) write(name, change string) {
	who, content, _ := strings.Cut(change, ": ")
	manager, how, _ := strings.Cut(who, "/")
	kind, options, body := types.MergePatchType, kube.Write{FieldManager: manager, Subresource: how}, w.json("{"+content+"}")
	if how == "apply" {
		var err error
		body, err = w.widget(name, content).MarshalJSON()
		require.NoError(w, err)
		kind, options.Subresource = types.ApplyPatchType, ""
	}
	_, err := w.widgets().Patch(w.Context(), name, kind, body, options)
	require.NoError(w, err, change)
}

func (w *world) get(name string) *unstructured.Unstructured {
	object, err := w.widgets().Get(w.Context(), name)
	require.NoError(w, err)
	return object
}

func (w *world) delete(api kube.API[unstructured.Unstructured], name string, policy metav1.DeletionPropagation) {
	require.NoError(w, api.Delete(w.Context(), name, metav1.DeleteOptions{PropagationPolicy: &policy}))
	w.awaitGone(api, name)
}

func (w *world) awaitGone(api kube.API[unstructured.Unstructured], name string) {
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	require.NoError(w, api.Await(ctx, kube.Named(name), func(left []*unstructured.Unstructured) (bool, error) { return len(left) == 0, nil }))
}

func (w *world) take() Receipt {
	receipt, err := Take(w.Context(), w.client, w.store, Spec{Name: testcluster.Name("run"), CRDs: []string{w.crdName()}})
	require.NoError(w, err)
	return receipt
}

func (w *world) restore(receipt Receipt, options Options) Report {
	report, err := Restore(w.Context(), w.client, w.store, receipt, options)
	require.NoError(w, err)
	return report
}

func verify(ctx context.Context, store Store, receipt Receipt) error {
	return read(ctx, store, receipt, skipEntry)
}

// dyingAfter returns a client that lets so many writes through, as a process would that is then killed.
func (w *world) dyingAfter(writes int64) *kube.Client {
	var sent atomic.Int64
	client := w.client.Unfenced()
	client.Fence = func(context.Context) error {
		if sent.Add(1) > writes {
			return os.ErrProcessDone
		}
		return nil
	}
	return client
}

// content is what a user or an operator stored.
func content(object *unstructured.Unstructured) map[string]any {
	return map[string]any{
		"spec": object.Object["spec"], "status": object.Object["status"],
		"labels": object.GetLabels(), "annotations": object.GetAnnotations(), "finalizers": object.GetFinalizers(),
	}
}

func examples(report Report, kind finding.Kind) []string {
	var all []string
	for _, f := range report.Findings {
		if f.Kind() == kind {
			all = append(all, f.Examples...)
		}
	}
	return all
}
