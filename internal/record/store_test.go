package record_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"belay/internal/blob"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/testcluster"
)

var widget = release.ID{Name: "widget", Namespace: "ops"}

func newStore(t *testing.T) record.Store {
	t.Parallel()
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	return record.Store{Client: client, Namespace: cluster.Namespace(t)}
}

// plant stores JSON as the record of run-1.
func plant(t *testing.T, store record.Store, data []byte) {
	r := &record.Record{Run: "run-1", Release: widget}
	require.NoError(t, store.Save(t.Context(), r))
	secrets := kube.For[corev1.Secret](store.Client, kube.Secrets, store.Namespace)
	secret, err := secrets.Get(t.Context(), r.Name())
	require.NoError(t, err)
	secret.Data[record.DataKey] = data
	_, err = secrets.Update(t.Context(), secret.Name, secret, kube.Write{})
	require.NoError(t, err)
}

func TestFormatOneOpensWhole(t *testing.T) {
	store := newStore(t)
	written, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	plant(t, store, written)
	r, err := store.Find(t.Context(), "run-1", widget)
	require.NoError(t, err)
	read, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, string(written), string(read))
	assert.Equal(t, "belay-run-0f68f213ab9e7173d307", r.Name(), "records are found by their names")
}

func TestANewerFormatIsRefused(t *testing.T) {
	store := newStore(t)
	plant(t, store, []byte(`{"format": 2, "ladder": "of another shape"}`))
	_, err := store.OfRelease(t.Context(), widget)
	assert.ErrorContains(t, err, "use a newer Belay")
}

func TestAnyTextIsARunID(t *testing.T) {
	store := newStore(t)
	run := "Nightly, 2027/01/02 " + strings.Repeat("é", 100)
	require.NoError(t, store.Save(t.Context(), &record.Record{Run: run, Release: widget}))
	found, err := store.OfRun(t.Context(), run)
	require.NoError(t, err)
	require.Len(t, found, 1)
	assert.Equal(t, run, found[0].Run)
}

func TestAStaleRecordIsNotSaved(t *testing.T) {
	store := newStore(t)
	mine := &record.Record{Run: "run-1", Release: widget}
	// The second write leaves it knowing the Secret's version.
	require.NoError(t, store.Save(t.Context(), mine))
	require.NoError(t, store.Save(t.Context(), mine))
	theirs, err := store.Find(t.Context(), "run-1", widget)
	require.NoError(t, err)
	theirs.Reach(record.RolledBack, nil)
	require.NoError(t, store.Save(t.Context(), theirs))
	assert.ErrorContains(t, store.Save(t.Context(), mine), "another process")

	require.NoError(t, store.Delete(t.Context(), theirs))
	require.NoError(t, store.Save(t.Context(), theirs), "a run whose record was deleted writes it again")
	again, err := store.Find(t.Context(), "run-1", widget)
	require.NoError(t, err)
	assert.Equal(t, record.RolledBack, again.State)
}

func TestAttachmentsSpanSecretsAndAreChecked(t *testing.T) {
	store := newStore(t)
	r := &record.Record{Run: "run-1", Release: widget}
	pin := record.Pin{Target: make([]byte, 2*blob.ChunkSize)}
	_, _ = rand.Read(pin.Target)
	require.NoError(t, record.Pinned.Put(t.Context(), store, r, &pin))
	require.NoError(t, store.Save(t.Context(), r))
	read, err := record.Pinned.Get(t.Context(), store, r)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(pin.Target, read.Target))

	secrets := kube.For[corev1.Secret](store.Client, kube.Secrets, store.Namespace)
	chunks, err := secrets.List(t.Context(), kube.Selection{Labels: blob.NameLabel})
	require.NoError(t, err)
	require.Greater(t, len(chunks), 2)
	chunks[1].Data["chunk"][100] ^= 1
	_, err = secrets.Update(t.Context(), chunks[1].Name, chunks[1], kube.Write{})
	require.NoError(t, err)
	_, err = record.Pinned.Get(t.Context(), store, r)
	require.ErrorContains(t, err, "reading the pin of run run-1")

	require.NoError(t, store.Delete(t.Context(), r))
	left, err := secrets.List(t.Context(), kube.Selection{})
	require.NoError(t, err)
	assert.Empty(t, left)
}
