package workload

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/testcluster"
)

const patience = 2 * time.Minute

type scene struct {
	t         *testing.T
	client    *kube.Client
	namespace string
}

// newScene stands in for the kubelet: each pod gets the status that its image's tag names.
func newScene(t *testing.T) scene {
	t.Parallel()
	cluster := testcluster.Shared(t)
	c, err := kube.New(cluster.Config())
	require.NoError(t, err)
	s := scene{t: t, client: c, namespace: cluster.Namespace(t)}
	statuses := map[string]string{"good": readyPod, "better": readyPod, "slow": slowPod, "crash": crashingPod}
	parsed := map[string]corev1.PodStatus{}
	for tag, status := range statuses {
		parsed[tag] = *parse[corev1.PodStatus](t, strings.Replace(status, "{", "{phase: Running, ", 1))
	}
	pods := kube.For[corev1.Pod](c, kube.Pods, s.namespace)
	go func() {
		_ = pods.Await(t.Context(), kube.Selection{Fields: "status.phase=Pending"}, func(pending []*corev1.Pod) (bool, error) {
			for _, p := range pending {
				_, tag, _ := strings.Cut(p.Spec.Containers[0].Image, ":")
				// An update holds only for this very pod, and not for a StatefulSet's next one of the same name.
				started := p.DeepCopy()
				started.Status = parsed[tag]
				started.Status.QOSClass = p.Status.QOSClass
				_, _ = pods.Update(t.Context(), p.Name, started, kube.Write{Subresource: "status"})
			}
			return false, nil
		})
	}()
	return s
}

func (s scene) apply(text string) []*unstructured.Unstructured {
	o := object(s.t, text)
	body, err := o.MarshalJSON()
	require.NoError(s.t, err)
	err = s.client.Settle(s.t.Context(), func(ctx context.Context) error {
		api, err := s.client.Objects(ctx, kube.RefOf(o))
		if err == nil {
			_, err = api.Patch(ctx, o.GetName(), types.ApplyPatchType, body, kube.Write{Force: true})
		}
		return err
	})
	require.NoError(s.t, err)
	return []*unstructured.Unstructured{o}
}

func (s scene) roll(kind, version, spec string, o Options) (Report, error) {
	if o.Timeout == 0 {
		o.Timeout = patience
	}
	return Await(s.t.Context(), s.client, s.apply(manifest(kind, s.namespace, version, spec)), o)
}

func TestAwaitThereAndBack(t *testing.T) {
	for _, kind := range []string{deployment, statefulSet} {
		t.Run(kind, func(t *testing.T) {
			s := newScene(t)
			for _, version := range []string{"good", "better"} {
				report, err := s.roll(kind, version, "replicas: 2", Options{OldPodsGone: true})
				require.NoError(t, err)
				assert.Equal(t, []string{kind + "/" + s.namespace + "/op: 2 of 2 pods are up to date and ready"}, report.Evidence)
			}

			report, err := s.roll(kind, "crash", "replicas: 2", Options{})
			require.ErrorContains(t, err, "keeps crashing")
			require.Len(t, report.Logs, 1)
			assert.Contains(t, report.Logs[0].Status, "exited with status 7")

			_, err = s.roll(kind, "better", "replicas: 2", Options{Returning: true})
			require.NoError(t, err)
			pods, err := kube.For[corev1.Pod](s.client, kube.Pods, s.namespace).List(t.Context(), kube.Selection{})
			require.NoError(t, err)
			for _, p := range pods {
				assert.True(t, p.DeletionTimestamp != nil || p.Spec.Containers[0].Image == "registry.example/op:better", p.Name)
			}
		})
	}
}

func TestAwaitStopsAtTheProgressDeadline(t *testing.T) {
	s := newScene(t)
	_, err := s.roll(deployment, "good", "", Options{})
	require.NoError(t, err)
	_, err = s.roll(deployment, "slow", "progressDeadlineSeconds: 2", Options{})
	require.ErrorContains(t, err, "missed its progress deadline")
	_, err = s.roll(deployment, "good", "", Options{Returning: true})
	require.NoError(t, err)
}

func TestAwaitNamesTheStragglerAtTheTimeout(t *testing.T) {
	s := newScene(t)
	objects := s.apply(manifest(deployment, s.namespace, "slow", ""))
	// On a busy machine the time can run out before the first look.
	require.EventuallyWithT(t, func(attempt *assert.CollectT) {
		_, err := Await(t.Context(), s.client, objects, Options{Timeout: 2 * time.Second})
		assert.ErrorContains(attempt, err, "not converged after 2s: Deployment/"+s.namespace+"/op")
	}, patience, time.Millisecond)
}

func TestAwaitWantsAPodOfTheNewVersion(t *testing.T) {
	for name, tc := range map[string]struct{ kind, spec, cause string }{
		"zero":      {deployment, "replicas: 0", "is scaled to zero"},
		"paused":    {deployment, "paused: true", "it is paused"},
		"on delete": {statefulSet, "updateStrategy: {type: OnDelete}", "OnDelete"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			first := ""
			if tc.kind == statefulSet {
				first = tc.spec
			}
			_, err := s.roll(tc.kind, "good", first, Options{})
			require.NoError(t, err)
			_, err = s.roll(tc.kind, "better", tc.spec, Options{})
			require.ErrorIs(t, err, ErrNoNewPod)
			assert.ErrorContains(t, err, tc.cause)
			_, err = s.roll(tc.kind, "good", tc.spec, Options{Returning: true})
			assert.NoError(t, err)
		})
	}
}

func TestAReleaseWithoutWorkloadsConverges(t *testing.T) {
	s := newScene(t)
	report, err := Await(t.Context(), s.client, s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: op, namespace: "+s.namespace+"}}"), Options{Timeout: patience})
	require.NoError(t, err)
	assert.Equal(t, []string{"the release has no workloads"}, report.Evidence)
}

func TestAssessFindsWhatTheOperatorMadeAtRunTime(t *testing.T) {
	s := newScene(t)
	group := testcluster.Shared(t).Group(t)
	installed := s.apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group))
	installed = append(installed, s.apply(manifest(deployment, s.namespace, "good", ""))...)
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: op, namespace: " + s.namespace + "}, spec: {selector: {app: op}, ports: [{port: 443}]}}")
	registered := s.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s},
  webhooks: [{name: w.%[2]s, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: %[1]s, name: op}},
    rules: [{apiGroups: [%[2]s], apiVersions: [v1], resources: [gadgets], operations: [CREATE]}]}]}`, s.namespace, group))[0]
	t.Cleanup(func() {
		assert.NoError(t, kube.For[configuration](s.client, kube.ValidatingWebhooks, "").Delete(context.Background(), registered.GetName(), metav1.DeleteOptions{}))
	})
	var owner *unstructured.Unstructured
	require.Eventually(t, func() bool {
		widgets := kube.For[unstructured.Unstructured](s.client, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, s.namespace)
		owner, _ = widgets.Create(t.Context(), object(t, "{apiVersion: "+group+"/v1, kind: Widget, metadata: {name: w}}"), kube.Write{})
		return owner != nil
	}, patience, 100*time.Millisecond)
	ownedBy := fmt.Sprintf("ownerReferences: [{apiVersion: %s/v1, kind: Widget, name: w, uid: %s}],", group, owner.GetUID())
	s.apply(strings.NewReplacer("app: op", "app: db", "name: op,", "name: db, "+ownedBy).
		Replace(strings.Replace(manifest(statefulSet, s.namespace, "good", ""), "[{name: op,", "[{name: c,", 1)))

	for spec, want := range map[string][]string{
		"":                           {"info operands-may-restart"},
		"strategy: {type: Recreate}": {"warn webhook-gap", "info operands-may-restart"},
	} {
		target := []*unstructured.Unstructured{installed[0], object(t, manifest(deployment, s.namespace, "better", spec))}
		found, err := Assess(t.Context(), s.client, installed, target, profile.RollingUpdate{})
		require.NoError(t, err)
		assert.Equal(t, want, summarise(found), spec)
	}

	// With no node, a DaemonSet wants no pod, and so is ready.
	s.apply(strings.Replace(manifest(daemonSet, s.namespace, "good", ""), "{name: op,", "{name: op, "+ownedBy, 1))
	require.EventuallyWithT(t, func(attempt *assert.CollectT) {
		operands, err := Operands(t.Context(), s.client, customKinds(installed))
		require.NoError(attempt, err)
		agent := operands[appsRef(daemonSet, s.namespace, "op")]
		assert.True(attempt, agent != nil && agent.Ready)
	}, patience, 250*time.Millisecond)
}
