package verify

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/testcluster"
)

const (
	patience = 2 * time.Minute
	// shortWait is the timeout of a proof that is meant to fail.
	shortWait   = 4 * time.Second
	canaryCheck = `{name: reconciles, canary: {object: {apiVersion: $GROUP/v1, kind: Widget, metadata: {name: canary}, spec: {size: 1}},
  until: "self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"}}`
)

// version is how the scene's operator behaves.
type version struct {
	finalizer string
	// maxSize is that of the largest Widget that turns ready.
	maxSize int64
	idle    bool
}

var sound = version{finalizer: "example.test/a", maxSize: 10}

// scene is a CRD of Widgets, and an operator for it in the test's process.
type scene struct {
	t       *testing.T
	client  *kube.Client
	group   string
	subject Subject
	widgets kube.API[unstructured.Unstructured]
	stop    func()
}

func newScene(t *testing.T, checks ...string) *scene {
	t.Parallel()
	cluster := testcluster.Shared(t)
	c, err := kube.New(cluster.Config())
	require.NoError(t, err)
	namespace := cluster.Namespace(t)
	s := &scene{t: t, client: c, group: cluster.Group(t), stop: func() {}}
	s.subject = Subject{Run: "run-1", Release: "op", Namespace: namespace, CRDs: []string{"widgets." + s.group}, Timeout: patience, Home: c, HomeNamespace: namespace}
	s.setChecks(checks...)
	s.widgets = kube.For[unstructured.Unstructured](c, schema.GroupVersionResource{Group: s.group, Version: "v1", Resource: "widgets"}, namespace)
	s.applyCRD("", "")
	require.Eventually(t, func() bool {
		_, err := c.Resolve(t.Context(), schema.GroupVersionKind{Group: s.group, Version: "v1", Kind: "Widget"})
		return err == nil
	}, patience, 250*time.Millisecond)
	t.Cleanup(func() {
		s.stop()
		left, _ := s.widgets.List(context.Background(), kube.Selection{})
		for _, widget := range left {
			_, _ = s.widgets.Patch(context.Background(), widget.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), kube.Write{})
		}
	})
	s.run(sound)
	return s
}

func (s *scene) expand(text string) string {
	return strings.NewReplacer("$GROUP", s.group, "$NS", s.subject.Namespace).Replace(text)
}

func (s *scene) setChecks(checks ...string) {
	var err error
	s.subject.Checks, err = readChecks(s.expand(strings.Join(checks, ",")))
	require.NoError(s.t, err)
}

func (s *scene) apply(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: *parse[map[string]any](s.t, s.expand(text))}
	body, err := object.MarshalJSON()
	require.NoError(s.t, err)
	api, err := s.client.Objects(s.t.Context(), kube.RefOf(object))
	require.NoError(s.t, err)
	live, err := api.Patch(s.t.Context(), object.GetName(), types.ApplyPatchType, body, kube.Write{FieldManager: "user", Force: true})
	require.NoError(s.t, err)
	if live.GetNamespace() == "" && live.GetKind() != "CustomResourceDefinition" {
		s.t.Cleanup(func() { assert.NoError(s.t, api.Delete(context.Background(), live.GetName(), metav1.DeleteOptions{})) })
	}
	return live
}

func (s *scene) applyCRD(moreVersions, conversion string) {
	s.apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}, ` + moreVersions + `], ` + conversion + `}}`)
}

// widget makes or edits a Widget, and waits until the operator has seen that.
func (s *scene) widget(name string, size int) *unstructured.Unstructured {
	live := s.apply(fmt.Sprintf("{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: %s, namespace: $NS}, spec: {size: %d}}", name, size))
	s.await(name, fmt.Sprintf("self.status.seen == %d", live.GetGeneration()))
	return live
}

func (s *scene) await(name, expression string) {
	until, err := compile(expression)
	require.NoError(s.t, err)
	require.Eventually(s.t, func() bool {
		live := s.find(name)
		return live != nil && until.unmet(live.Object) == nil
	}, patience, 250*time.Millisecond)
}

func (s *scene) find(name string) *unstructured.Unstructured {
	live, err := s.widgets.Find(s.t.Context(), name)
	assert.NoError(s.t, err)
	return live
}

// run replaces the operator.
func (s *scene) run(v version) {
	s.stop()
	ctx, cancel := context.WithCancel(s.t.Context())
	stopped := make(chan struct{})
	s.stop = func() {
		cancel()
		<-stopped
	}
	go func() {
		defer close(stopped)
		_ = s.widgets.Await(ctx, kube.Selection{}, func(widgets []*unstructured.Unstructured) (bool, error) {
			for _, widget := range widgets {
				if !v.idle {
					s.reconcile(ctx, v, widget.DeepCopy())
				}
			}
			return false, nil
		})
	}()
}

func (s *scene) reconcile(ctx context.Context, v version, widget *unstructured.Unstructured) {
	write, finalizers := kube.Write{FieldManager: "operator"}, widget.GetFinalizers()
	size, _, _ := unstructured.NestedInt64(widget.Object, "spec", "size")
	ready := map[bool]string{true: "True", false: "False"}[size <= v.maxSize]
	status := map[string]any{"seen": widget.GetGeneration(), "conditions": []any{map[string]any{"type": "Ready", "status": ready}}}
	switch {
	case widget.GetDeletionTimestamp() != nil:
		widget.SetFinalizers(slices.DeleteFunc(finalizers, func(f string) bool { return f == v.finalizer }))
	case len(finalizers) == 0:
		widget.SetFinalizers([]string{v.finalizer})
	case assert.ObjectsAreEqual(status, widget.Object["status"]):
		return
	default:
		widget.Object["status"], write.Subresource = status, "status"
	}
	_, _ = s.widgets.Update(ctx, widget.GetName(), widget, write)
}

// survey passes the baseline through JSON, as the run record does.
func (s *scene) survey() Baseline {
	b, err := Observe(s.t.Context(), s.client, s.subject)
	require.NoError(s.t, err)
	b, err = Rehearse(s.t.Context(), s.client, s.subject, b)
	require.NoError(s.t, err)
	stored, err := json.Marshal(b)
	require.NoError(s.t, err)
	return *parse[Baseline](s.t, string(stored))
}

func (s *scene) prove(b Baseline, timeout time.Duration) (Report, error) {
	subject := s.subject
	subject.Timeout = timeout
	return Prove(s.t.Context(), s.client, subject, b, 0)
}

func caOf(server *httptest.Server) string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// webhook registers a webhook on Widgets, and returns a switch that sets it to "admit", "deny", "fail" or "hang once".
func (s *scene) webhook(operations string, matchConditions ...string) func(mode string) {
	var mode atomic.Pointer[string]
	var calls atomic.Int64
	mode.Store(new("admit"))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if now := mode.Load(); *now == "hang once" && mode.CompareAndSwap(now, new("admit")) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		}
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil || *mode.Load() == "fail" {
			http.NotFound(w, r)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: *mode.Load() == "admit"}
		_ = json.NewEncoder(w).Encode(review)
	}))
	s.t.Cleanup(server.Close)
	s.subject.Objects = append(s.subject.Objects, s.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: w.$GROUP, sideEffects: None, timeoutSeconds: 30, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
    rules: [{apiGroups: [$GROUP], apiVersions: ["*"], resources: ["*"], operations: [%s]}], matchConditions: [%s]}]}`,
		server.URL, caOf(server), operations, strings.Join(matchConditions, ","))))
	require.Eventually(s.t, func() bool {
		trial := &unstructured.Unstructured{Object: *parse[map[string]any](s.t, s.expand("{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: trial}}"))}
		_, _ = s.widgets.Create(s.t.Context(), trial, kube.Write{DryRun: true})
		return calls.Load() > 0
	}, patience, 250*time.Millisecond)
	return func(next string) { mode.Store(&next) }
}

func summarise(r Report) []string {
	var lines []string
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprintf("%s %s", f.Severity, f.Kind()))
	}
	return lines
}
