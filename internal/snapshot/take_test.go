package snapshot

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/blob"
	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
)

// createIncompressible makes Widgets that each add about 375 KB to a backup.
func (w *world) createIncompressible(count int) {
	for i := range count {
		noise := make([]byte, 375_000)
		_, _ = rand.Read(noise)
		object := w.widget(fmt.Sprint("large-", i), "")
		object.Object["spec"] = map[string]any{"note": base64.StdEncoding.EncodeToString(noise)}
		w.create(object)
	}
}

func (w *world) chunks() int {
	chunks, err := kube.For[metav1.PartialObjectMetadata](w.client, kube.Secrets, w.namespace).List(w.Context(), kube.Selection{Labels: blob.NameLabel})
	require.NoError(w, err)
	return len(chunks)
}

func TestTakeSavesTheReleaseAndNeverReplacesABackup(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	secret := w.createSecret("password", ownedBy(w.create(w.widget("w1", "spec: {size: 1}"))))
	spec := Spec{Name: "run", CRDs: []string{w.crdName(), w.crdName()}, Objects: []kube.Ref{
		kube.RefOf(secret),
		{APIVersion: "v1", Kind: "Secret", Namespace: w.namespace, Name: "absent"},
		{APIVersion: w.group + "/v1", Kind: "Unserved", Name: "absent"},
	}}

	receipt, err := Take(t.Context(), w.client, w.store, spec)
	require.NoError(t, err)

	assert.Equal(t, Counts{ReleaseObjects: 1, CRDs: 1, Resources: 1, Dependants: 1}, receipt.Counts)
	w.delete(w.secrets(), "password", metav1.DeletePropagationBackground)
	again, err := Take(t.Context(), w.client, w.store, spec)
	require.NoError(t, err)
	assert.Equal(t, receipt, again)
	objects, err := ReleaseObjects(t.Context(), w.store, receipt)
	require.NoError(t, err)
	assert.Equal(t, []*unstructured.Unstructured{secret}, objects)
	_, err = Take(t.Context(), w.client, w.store, Spec{Name: "run"})
	require.ErrorIs(t, err, fault.ErrBadInput)

	require.NoError(t, Delete(t.Context(), w.store, receipt))
	require.NoError(t, Delete(t.Context(), w.store, receipt))
	require.ErrorIs(t, verify(t.Context(), w.store, receipt), errNotFound)
}

func TestTakeRefusesBadInputAndLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for message, spec := range map[string]Spec{
		`no CRD named "` + w.crdName(): {Name: "run", CRDs: []string{w.crdName()}},
		`"../run" cannot name`:         {Name: "../run"},
	} {
		_, err := Take(t.Context(), w.client, w.store, spec)
		require.ErrorIs(t, err, fault.ErrBadInput)
		assert.ErrorContains(t, err, message)
	}
	assert.Zero(t, w.chunks())
}

func TestLargeBackupsInSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	w.createIncompressible(4)
	spec := Spec{Name: "run", CRDs: []string{w.crdName()}}

	_, err := Take(t.Context(), w.client, w.open(profile.Backup{MaxSizeMiB: 1}, nil), spec)
	require.ErrorIs(t, err, fault.ErrBlocked)
	assert.ErrorContains(t, err, "larger than the 1 MiB")
	assert.Zero(t, w.chunks())

	dying, err := OpenStore(t.Context(), w.dyingAfter(1), w.namespace, profile.Backup{}, nil)
	require.NoError(t, err)
	_, err = Take(t.Context(), w.client, dying, spec)
	require.ErrorIs(t, err, os.ErrProcessDone)
	require.Equal(t, 1, w.chunks())

	receipt, err := Take(t.Context(), w.client, w.store, spec)
	require.NoError(t, err)
	assert.Equal(t, 4, receipt.Counts.Resources)
	assert.Equal(t, 2, w.chunks())

	w.delete(w.secrets(), "backup-run.1", metav1.DeletePropagationBackground)
	require.ErrorIs(t, verify(t.Context(), w.store, receipt), errNotFound)
}

func TestBackupsAreReadInTheStorageVersionWhereItIsServed(t *testing.T) {
	for versions, want := range map[string]string{
		`{"name":"v1","served":true},{"name":"v2","served":true,"storage":true},{"name":"v3","served":true}`: "v2",
		`{"name":"v1","storage":true},{"name":"v2","served":true},{"name":"v3","served":true}`:               "v2",
		`{"name":"v1","storage":true}`: "",
	} {
		d, err := define(json.RawMessage(`{"spec":{"versions":[` + versions + `]}}`))
		require.NoError(t, err)
		assert.Equal(t, want, d.resource.Version, versions)
	}
}

func BenchmarkTake(b *testing.B) {
	const objects = 5000
	w := newWorld(b)
	w.define(anything, anything)
	group, ctx := limited(b.Context(), 0)
	for i := range objects {
		object := w.widget(fmt.Sprint("w", i), fmt.Sprintf("spec: {size: %d, id: x%s, note: %s}", i, rand.Text(), strings.Repeat("lorem ", 170)))
		group.Go(func() error {
			_, err := w.widgets().Create(ctx, object, kube.Write{})
			return err
		})
	}
	require.NoError(b, group.Wait())
	b.ReportAllocs()
	for b.Loop() {
		require.Equal(b, objects, w.take().Counts.Resources)
	}
}
