package snapshot

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
)

func newIdentity(t *testing.T) *age.X25519Identity {
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	return identity
}

func TestAFolderIsEncryptedByDefault(t *testing.T) {
	t.Parallel()
	w, offline := newWorld(t), newIdentity(t)
	settings := profile.Backup{Folder: t.TempDir() + "/new", Recipients: []string{offline.Recipient().String()}}
	store := w.open(settings, nil)
	spec := Spec{Name: "run", Objects: []kube.Ref{kube.RefOf(w.createSecret("password", nil))}}

	_, err := Take(t.Context(), w.client, store, Spec{Name: "failing", CRDs: []string{w.crdName()}})
	require.Error(t, err)
	receipt, err := Take(t.Context(), w.client, store, spec)
	require.NoError(t, err)

	files, err := os.ReadDir(settings.Folder)
	require.NoError(t, err)
	require.Len(t, files, 1)
	stored, err := os.ReadFile(receipt.Location)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(stored)), receipt.SHA256)
	assert.True(t, receipt.Encrypted)
	require.NoError(t, verify(t.Context(), w.open(settings, nil), receipt))

	decrypted, err := age.Decrypt(strings.NewReader(string(stored)), offline)
	require.NoError(t, err)
	lines, err := zstd.NewReader(decrypted)
	require.NoError(t, err)
	defer lines.Close()
	text, err := io.ReadAll(lines)
	require.NoError(t, err)
	assert.Contains(t, string(text), `{"release":{"apiVersion":"v1","data":{"password":"aHVudGVyMg=="}`)

	w.delete(w.secrets(), KeySecret, metav1.DeletePropagationBackground)
	require.ErrorContains(t, verify(t.Context(), store, receipt), `"belay-backup-key" not found`)
	_, err = Take(t.Context(), w.client, store, spec)
	require.Error(t, err, "a backup that cannot be opened must not be replaced")

	withKeys := func(lines ...string) Store {
		return w.open(profile.Backup{Folder: settings.Folder, KeySecret: "key"}, map[string]map[string][]byte{"key": {"identity": []byte(strings.Join(lines, "\n"))}})
	}
	require.ErrorContains(t, verify(t.Context(), withKeys(newIdentity(t).String()), receipt), "no key in the Secret key opens it")
	require.NoError(t, verify(t.Context(), withKeys(newIdentity(t).String(), offline.String()), receipt))

	require.NoError(t, Delete(t.Context(), store, receipt))
	assert.NoFileExists(t, receipt.Location)
}

func TestOpenStoreRefusesBadSettingsWithoutQuotingSecrets(t *testing.T) {
	secrets := secretsOf(map[string]map[string][]byte{
		"junk":   {"identity": []byte("hunter2")},
		"bad-ca": {"AWS_ACCESS_KEY_ID": []byte("id"), "AWS_SECRET_ACCESS_KEY": []byte("hunter2"), "ca.crt": []byte("text")},
	})
	bucket := func(endpoint, secret string) profile.BackupBucket {
		return profile.BackupBucket{Endpoint: endpoint, Bucket: "backups", CredentialsSecret: secret}
	}
	const endpoint = "https://s3.example.test"
	for message, settings := range map[string]profile.Backup{
		"keep must be":             {Keep: -1},
		"from 1 to 64":             {MaxSizeMiB: 65},
		"limits only backups":      {Folder: "f", MaxSizeMiB: 1},
		"need backup.s3 or":        {KeySecret: "junk"},
		"not both":                 {Folder: "f", S3: bucket(endpoint, "junk")},
		"must hold age":            {Folder: "f", KeySecret: "junk"},
		"recipients[0] is not":     {Folder: "f", Recipients: []string{"hunter2"}},
		"must be a URL":            {S3: bucket("s3.example.test", "junk")},
		"takes only a scheme":      {S3: bucket("https://me:hunter2@s3.example.test", "junk")},
		"bucket is missing":        {S3: profile.BackupBucket{Endpoint: endpoint}},
		"credentialsSecret is":     {S3: bucket(endpoint, "")},
		"needs the keys AWS":       {S3: bucket(endpoint, "junk")},
		"holds no PEM certificate": {S3: bucket(endpoint, "bad-ca")},
	} {
		_, err := OpenStore(t.Context(), nil, "belay", settings, secrets)
		require.ErrorIs(t, err, fault.ErrBadInput, message)
		assert.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
