package verify

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
)

func TestOnlyWhatWasHealthyIsBlamed(t *testing.T) {
	s := newScene(t)
	s.widget("small", 1)
	s.widget("edited", 1)
	s.widget("large", 8)
	s.widget("broken", 50)
	b := s.survey()
	// The API server keeps times to the second.
	time.Sleep(1100 * time.Millisecond)
	s.widget("new", 50)
	s.widget("edited", 50)

	report, err := s.prove(b, patience)
	require.NoError(t, err)
	assert.Equal(t, []string{"warn existing-fault", "warn turned-unhealthy", "info unverified"}, summarise(report))

	s.run(version{finalizer: sound.finalizer, maxSize: 5})
	s.await("large", "self.status.conditions[0].status == 'False'")
	report, err = s.prove(b, shortWait)
	require.ErrorContains(t, err, "1 of its objects were healthy before the upgrade")
	assert.Equal(t, []string{s.expand("Widget/$NS/large: Ready is False (no reason given)")}, report.Findings[0].Examples)

	s.subject.Accept = []string{report.Findings[0].ID}
	report, err = s.prove(b, patience)
	require.NoError(t, err)
	assert.True(t, report.Findings[len(report.Findings)-2].Accepted, "%+v", report.Findings)
}

func TestWebhooks(t *testing.T) {
	for _, tc := range []struct {
		name, operations, before, after string
		stored                          bool
		failure                         string
		findings                        []string
	}{
		{name: "answers", operations: "CREATE, UPDATE", before: "admit", after: "admit", stored: true},
		{name: "swallows a request, as a pod that has gone does", operations: "CREATE, UPDATE", before: "admit", after: "hang once", stored: true},
		{name: "stops answering", operations: "CREATE, UPDATE", before: "admit", after: "fail", stored: true, failure: "failed calling webhook"},
		{name: "stops answering with no object", operations: "CREATE, UPDATE", before: "admit", after: "fail", failure: "failed calling webhook"},
		{name: "stops answering creations", operations: "CREATE", before: "admit", after: "fail", stored: true, failure: "failed calling webhook"},
		{name: "refuses a stored object", operations: `"*"`, before: "admit", after: "deny", stored: true, failure: "as it is stored"},
		{name: "refuses an empty object", operations: "CREATE", before: "admit", after: "deny"},
		{name: "was down before", operations: "CREATE", before: "fail", after: "fail", findings: []string{"warn existing-fault"}},
		{name: "refused before and is down now", operations: `"*"`, before: "deny", after: "fail", stored: true, failure: "failed calling webhook"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScene(t)
			if tc.stored {
				s.widget("w1", 1)
			}
			set := s.webhook(tc.operations)
			defer set("admit")
			set(tc.before)
			b := s.survey()
			set(tc.after)
			report, err := s.prove(b, shortWait)
			if tc.failure != "" {
				require.ErrorContains(t, err, tc.failure)
				assert.ErrorContains(t, err, "w."+s.group)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, append(tc.findings, "info unverified"), summarise(report))
			if tc.findings == nil {
				assert.Contains(t, report.Evidence, "webhook w."+s.group+" answers a dry-run write")
			}
		})
	}
}

func TestAWebhookWithMatchConditionsAnswersOnlyByDenying(t *testing.T) {
	for _, tc := range []struct{ name, expression, mode, evidence string }{
		{"skipped", "object.metadata.name == 'trial'", "fail", "could not be tried"},
		{"denies", "true", "deny", "answers a dry-run write"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScene(t)
			s.webhook("CREATE", fmt.Sprintf("{name: only, expression: %q}", tc.expression))(tc.mode)
			report, err := s.prove(Baseline{}, patience)
			require.NoError(t, err)
			assert.Contains(t, report.Evidence, "webhook w."+s.group+" "+tc.evidence)
		})
	}
}

func TestAWebhookThatOutlivesItsServiceIsNamed(t *testing.T) {
	s := newScene(t)
	s.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: stale.$GROUP, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: old}},
    rules: [{apiGroups: [$GROUP], apiVersions: [v1], resources: [gadgets], operations: [CREATE]}]}]}`)
	_, err := s.prove(Baseline{}, patience)
	require.NoError(t, err, "it is somebody else's")
	_, err = s.prove(Baseline{Services: []kube.Ref{{APIVersion: "v1", Kind: "Service", Namespace: s.subject.Namespace, Name: "old"}}}, shortWait)
	assert.ErrorContains(t, err, s.expand("stale.$GROUP: Service/$NS/old has no ready endpoint"))
}

func TestAServedVersionMustList(t *testing.T) {
	s := newScene(t)
	s.widget("w1", 1)
	b := s.survey()
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	s.applyCRD("{name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}",
		fmt.Sprintf("conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}}", server.URL, caOf(server)))
	defer s.applyCRD("", "conversion: {strategy: None}")
	_, err := s.prove(b, shortWait)
	assert.ErrorContains(t, err, s.expand("widgets.$GROUP/v2: it cannot be listed"))
}

func TestAnOperandThatTurnsUnreadyFails(t *testing.T) {
	s := newScene(t)
	owner := s.widget("w1", 1)
	operand := func(name string, replicas int) {
		s.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet,
  metadata: {name: %[1]s, namespace: $NS, ownerReferences: [{apiVersion: $GROUP/v1, kind: Widget, name: w1, uid: %[2]s}]},
  spec: {replicas: %[3]d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: registry.example/db}]}}}}`,
			name, owner.GetUID(), replicas))
	}
	// With no node, a workload is ready only while it wants no pod.
	operand("never-ready", 1)
	b := s.survey()
	_, err := s.prove(b, patience)
	require.NoError(t, err)

	operand("added", 1)
	_, err = s.prove(b, shortWait)
	assert.ErrorContains(t, err, s.expand("such as StatefulSet/$NS/added"))
}

func TestAnOperandThatVanishesFails(t *testing.T) {
	s := newScene(t)
	owner := s.widget("w1", 1)
	s.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: db, namespace: $NS}}`)
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod,
  metadata: {name: db, namespace: $NS, ownerReferences: [{apiVersion: $GROUP/v1, kind: Widget, name: w1, uid: %s}]},
  spec: {serviceAccountName: db, schedulerName: none, containers: [{name: c, image: registry.example/db}]}}`, owner.GetUID()))
	pods := kube.For[corev1.Pod](s.client, kube.Pods, s.subject.Namespace)
	_, err := pods.Patch(t.Context(), "db", types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`), kube.Write{Subresource: "status"})
	require.NoError(t, err)
	b := s.survey()
	_, err = s.prove(b, patience)
	require.NoError(t, err)

	require.NoError(t, pods.Delete(t.Context(), "db", metav1.DeleteOptions{}))
	_, err = s.prove(b, shortWait)
	assert.ErrorContains(t, err, s.expand("fewer operands than before the upgrade, such as Widget/$NS/w1"))
}
