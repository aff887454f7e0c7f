package snapshot

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/profile"
)

// The files in testdata stand for backups that users hold. They must never be regenerated.
var formatOne = Receipt{Name: "format-1", Format: 1, SHA256: "51179d6455a712c5ea5bb9c36490aeb46b4cea9d6fa210e0abfc7becede452ee"}

func fixtureStore(t *testing.T, dir string) Store {
	key, err := os.ReadFile("testdata/test-only.key")
	require.NoError(t, err)
	store, err := OpenStore(t.Context(), nil, "", profile.Backup{Folder: dir, KeySecret: "key"}, secretsOf(map[string]map[string][]byte{"key": {"identity": key}}))
	require.NoError(t, err)
	return store
}

func TestFormatOneOpens(t *testing.T) {
	store := fixtureStore(t, "testdata")
	objects, err := ReleaseObjects(t.Context(), store, formatOne)
	require.NoError(t, err)
	require.Len(t, objects, 1)
	assert.Equal(t, map[string]any{"password": "aHVudGVyMg=="}, objects[0].Object["data"])

	_, described, err := scan(t.Context(), store, formatOne.Name, skipEntry)
	require.NoError(t, err)
	assert.Equal(t, Counts{ReleaseObjects: 1, CRDs: 1, Resources: 1, Dependants: 1}, described.Counts)
}

func TestEveryFlippedByteAndEveryTruncationIsCaught(t *testing.T) {
	whole, err := os.ReadFile(filepath.Join("testdata", formatOne.Name+fileSuffix))
	require.NoError(t, err)
	store := fixtureStore(t, t.TempDir())
	check := func(stored []byte) error {
		require.NoError(t, os.WriteFile(store.location(formatOne.Name), stored, 0o600))
		return verify(t.Context(), store, formatOne)
	}
	require.NoError(t, check(whole))
	require.Error(t, check(append(slices.Clone(whole), 0)))
	for i := range whole {
		require.Error(t, check(whole[:i]), "cut at %d", i)
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		require.Error(t, check(flipped), "flipped at %d", i)
	}
}

func TestAnUnencryptedBackupShowsDamageWithoutAReceipt(t *testing.T) {
	var whole bytes.Buffer
	require.NoError(t, encode(&whole, header{Format: Format}, func(e *encoder) error { return e.copyEntry(sectionResource, []byte(`{"spec":{}}`)) }))
	for i := range whole.Len() {
		_, _, err := decode(bytes.NewReader(whole.Bytes()[:i]), skipEntry)
		require.Error(t, err, "cut at %d", i)
	}
}

func TestDecodeRefuses(t *testing.T) {
	const start = `{"header":{"format":1}}` + "\n"
	for text, message := range map[string]string{
		`{"header":{"format":2}}` + "\nsomething new": "has format 2, and this Belay reads up to format 1",
		`{"crd":{}}` + "\n":                           "does not start with a backup's header",
		start + `{"crd":{}}` + "\n":                   "cannot be read to its end",
		start + "crd\n":                               "a line is not an entry",
		start + `{"end":{"crds":1}}` + "\n":           "does not match its entries",
		start + `{"end":{}}` + "\nmore":               "does not match its entries",
	} {
		var compressed bytes.Buffer
		writer, err := zstd.NewWriter(&compressed)
		require.NoError(t, err)
		_, err = io.Copy(writer, strings.NewReader(text))
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		_, _, err = decode(&compressed, skipEntry)
		assert.ErrorContains(t, err, message)
	}
	assert.ErrorContains(t, verify(t.Context(), Store{}, Receipt{Name: "run", Format: Format + 1}), "use a newer Belay")
}
