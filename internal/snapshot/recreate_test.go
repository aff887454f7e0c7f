package snapshot

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/kube"
)

func ownedBy(owner *unstructured.Unstructured) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

func (w *world) createSecret(name string, owners []metav1.OwnerReference) *unstructured.Unstructured {
	secret := w.object("{apiVersion: v1, kind: Secret, stringData: {password: hunter2}}")
	secret.SetName(name)
	secret.SetOwnerReferences(owners)
	secret, err := w.secrets().Create(w.Context(), secret, kube.Write{FieldManager: "operator"})
	require.NoError(w, err)
	return secret
}

func (w *world) createChild(name string, owner *unstructured.Unstructured) *unstructured.Unstructured {
	child := w.widget(name, "spec: {size: 1}")
	child.SetOwnerReferences(ownedBy(owner))
	return w.create(child)
}

// awaitCollection proves that the garbage collector watches Widgets and Secrets, and has seen every earlier write to them:
// only an event from its watch makes it finish a deletion in the foreground.
func (w *world) awaitCollection() {
	w.create(w.widget("marker", ""))
	w.createSecret("marker", nil)
	w.delete(w.widgets(), "marker", metav1.DeletePropagationForeground)
	w.delete(w.secrets(), "marker", metav1.DeletePropagationForeground)
}

// cutLoose does what an orphaning delete does to dependants. The garbage collector would miss those that it has not seen yet.
func (w *world) cutLoose(api kube.API[unstructured.Unstructured], names ...string) {
	for _, name := range names {
		_, err := api.Patch(w.Context(), name, types.MergePatchType, w.json("metadata: {ownerReferences: null}"), kube.Write{})
		require.NoError(w, err)
	}
}

func (w *world) assertOwned(secret *unstructured.Unstructured, owners []metav1.OwnerReference) {
	live, err := w.secrets().Get(w.Context(), secret.GetName())
	require.NoError(w, err)
	assert.Equal(w, secret.GetUID(), live.GetUID())
	assert.Equal(w, owners, live.GetOwnerReferences())
	assert.Empty(w, live.GetAnnotations())
}

// restoreThroughKills dies after every single write, until the work is done.
func (w *world) restoreThroughKills(receipt Receipt, options Options, afterKill func()) {
	for range 30 {
		_, err := Restore(w.Context(), w.dyingAfter(1), w.store, receipt, options)
		if !errors.Is(err, os.ErrProcessDone) {
			require.NoError(w, err)
			return
		}
		afterKill()
	}
	require.Fail(w, "the restore makes no progress")
}

func TestDeletedObjectsComeBackOnlyOnRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	parent := w.create(w.widget("parent", "spec: {size: 1}, status: {id: external}"))
	secret, collected := w.createSecret("s1", ownedBy(parent)), w.createSecret("collected", ownedBy(parent))
	survivor := w.createChild("survivor", parent)
	w.createChild("a-grandchild", w.createChild("child", parent))
	w.createChild("stray", w.createSecret("late-owner", nil))
	w.create(w.widget("replaced", "spec: {size: 1}"))
	w.create(w.widget("canary", "metadata: {labels: {belay/canary: run}}"))
	receipt := w.take()
	w.awaitCollection()
	w.cutLoose(w.widgets(), "survivor", "child")
	w.cutLoose(w.secrets(), "s1", "collected")
	for _, name := range []string{"parent", "child", "replaced", "canary"} {
		w.delete(w.widgets(), name, metav1.DeletePropagationBackground)
	}
	w.delete(w.secrets(), "collected", metav1.DeletePropagationBackground)
	w.delete(w.secrets(), "late-owner", metav1.DeletePropagationBackground)
	w.awaitGone(w.widgets(), "a-grandchild")
	w.awaitGone(w.widgets(), "stray")
	replacement := w.create(w.widget("replaced", "spec: {size: 2}"))

	report, err := Restore(t.Context(), w.dyingAfter(0), w.store, receipt, Options{})
	require.NoError(t, err)
	in := "Widget/" + w.namespace + "/"
	assert.Equal(t, []string{in + "a-grandchild", in + "child", in + "parent", in + "stray"}, examples(report, finding.ObjectsDeleted))
	assert.Equal(t, []string{in + "replaced"}, examples(report, finding.ObjectsReplaced))

	report = w.restore(receipt, Options{Recreate: true})
	w.awaitCollection()

	assert.Equal(t, Report{Untouched: 1, Recreated: 4, Deleted: 1, Findings: report.Findings}, report)
	assert.Equal(t, content(parent), content(w.get("parent")))
	w.assertOwned(secret, ownedBy(w.get("parent")))
	assert.Equal(t, survivor.GetUID(), w.get("survivor").GetUID())
	for child, owner := range map[string]string{"survivor": "parent", "child": "parent", "a-grandchild": "child"} {
		assert.Equal(t, ownedBy(w.get(owner)), w.get(child).GetOwnerReferences(), child)
	}
	assert.Empty(t, w.get("stray").GetOwnerReferences())
	assert.Equal(t, []string{in + "stray"}, examples(report, finding.OwnerGone))
	assert.Equal(t, []string{kube.RefOf(collected).String()}, examples(report, finding.DependantsGone))
	assert.Equal(t, replacement, w.get("replaced"))
}

func TestADeletedCRDComesBackWithItsObjectsThroughKills(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	parent := w.create(w.widget("parent", "spec: {size: 1, legacy: a}, status: {id: external}"))
	w.createChild("child", parent)
	receipt := w.take()
	w.delete(w.crds(), w.crdName(), metav1.DeletePropagationBackground)
	// The garbage collector may remember Widgets in v1. It can never judge a reference to a version that was not served.
	inOldVersion := func(owner *unstructured.Unstructured) []metav1.OwnerReference {
		owners := ownedBy(owner)
		owners[0].APIVersion = w.group + "/v1alpha1"
		return owners
	}
	secret := w.createSecret("s1", inOldVersion(parent))

	w.restoreThroughKills(receipt, Options{Concurrency: 1}, func() {
		crd, err := w.crds().Find(t.Context(), w.crdName())
		require.NoError(t, err)
		live, err := w.secrets().Get(t.Context(), secret.GetName())
		require.NoError(t, err)
		if crd != nil {
			assert.NotEqual(t, inOldVersion(parent), live.GetOwnerReferences(), "a former UID is in sight while its kind is served")
		}
	})
	w.awaitCollection()

	assert.Equal(t, content(parent), content(w.get("parent")))
	assert.Equal(t, ownedBy(w.get("parent")), w.get("child").GetOwnerReferences())
	assert.Empty(t, w.get("child").GetAnnotations())
	w.assertOwned(secret, inOldVersion(w.get("parent")))
}

func TestOwnersFirst(t *testing.T) {
	owners := map[types.UID][]types.UID{"root": {"alive"}, "child": {"root"}, "leaf": {"child", "root"}, "x": {"y"}, "y": {"x"}}
	assert.Equal(t, []map[types.UID]bool{{"root": true}, {"child": true}, {"leaf": true}, {"x": true, "y": true}}, ownersFirst(owners))
}
