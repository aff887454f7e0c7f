package snapshot

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/profile"
	"belay/internal/testcluster"
)

// startSeaweedFS runs a real S3 service on loopback, and returns its URL.
func startSeaweedFS(t *testing.T) string {
	dir := t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	require.NoError(t, os.WriteFile(identities, []byte(`{"identities": [{"name": "belay", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "belay", "secretKey": "hunter2"}]}]}`), 0o600))
	// On an address of its own, no other test can take a port between its choice and its use.
	address := net.IPv4(127, 1+rand.N[byte](250), rand.N[byte](250), 1+rand.N[byte](250))
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=" + address.String(), "-ip.bind=" + address.String(), "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=64MiB", "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
		"-s3", "-s3.config=" + identities, "-s3.port.iceberg=0", "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	var listeners []net.Listener
	for _, flag := range []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: address})
		require.NoError(t, err)
		listeners = append(listeners, listener)
		args = append(args, fmt.Sprintf("-%s=%d", flag, listener.Addr().(*net.TCPAddr).Port))
	}
	server := exec.CommandContext(t.Context(), testcluster.Tool(t, "weed"), args...)
	server.Dir = dir
	for _, listener := range listeners {
		require.NoError(t, listener.Close())
	}
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	return "http://" + listeners[0].Addr().String()
}

func TestS3(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	settings := profile.Backup{S3: profile.BackupBucket{Endpoint: startSeaweedFS(t), Bucket: "backups", Prefix: "/prod/", CredentialsSecret: "s3"}}
	open := func(password string) Store {
		return w.open(settings, map[string]map[string][]byte{"s3": {"AWS_ACCESS_KEY_ID": []byte("belay"), "AWS_SECRET_ACCESS_KEY": []byte(password)}})
	}
	w.store = open("hunter2\n")
	s3 := w.store.medium.(bucket).client
	w.defineOld()
	w.createIncompressible(24)
	w.create(w.widget("w1", "status: {id: external}"))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		// The service makes buckets before it has a volume to store objects in.
		made := s3.MakeBucket(t.Context(), "backups", minio.MakeBucketOptions{})
		_, err := s3.PutObject(t.Context(), "backups", "probe", strings.NewReader(strings.Repeat("x", 1<<20)), 1<<20, minio.PutObjectOptions{})
		assert.NoError(c, err, "making the bucket: %v", made)
	}, patience, time.Second)
	require.NoError(t, s3.RemoveObject(t.Context(), "backups", "probe", minio.RemoveObjectOptions{}))
	leaveParts := func() {
		_, err := minio.Core{Client: s3}.NewMultipartUpload(t.Context(), "backups", "prod/run"+fileSuffix, minio.PutObjectOptions{})
		require.NoError(t, err, "leaving an upload as a killed attempt would")
	}
	assertNoParts := func() {
		for upload := range s3.ListIncompleteUploads(t.Context(), "backups", "", true) {
			assert.Fail(t, "an unfinished upload was left", "%+v", upload)
		}
	}
	spec := Spec{Name: "run", CRDs: []string{w.crdName()}}

	_, err := Take(t.Context(), w.client, open("mistyped"), spec)
	require.ErrorContains(t, err, "signature")
	_, err = Take(t.Context(), w.client, w.store, Spec{Name: "failing", CRDs: []string{"absent." + w.group}})
	require.ErrorContains(t, err, "no CRD named")
	leaveParts()

	receipt, err := Take(t.Context(), w.client, w.store, spec)
	require.NoError(t, err)

	assert.Equal(t, "s3://backups/prod/run.jsonl.zst.age", receipt.Location)
	assert.Greater(t, receipt.Bytes, int64(partSize))
	assert.True(t, receipt.Encrypted)
	stored := map[string]int64{}
	for object := range s3.ListObjects(t.Context(), "backups", minio.ListObjectsOptions{Recursive: true}) {
		stored[object.Key] = object.Size
	}
	assert.Equal(t, map[string]int64{"prod/run.jsonl.zst.age": receipt.Bytes}, stored)
	assertNoParts()

	w.write("w1", "operator/status: status: {id: null}")
	assert.Equal(t, 1, w.restore(receipt, Options{}).Restored)

	require.NoError(t, Delete(t.Context(), w.store, receipt))
	leaveParts()
	require.NoError(t, Delete(t.Context(), w.store, receipt))
	assertNoParts()
	require.ErrorIs(t, verify(t.Context(), w.store, receipt), errNotFound)
}

// bucketOn returns a store on a server that stands for S3, with the key of the backups in testdata.
func bucketOn(t *testing.T, handler http.HandlerFunc) Store {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	settings := profile.BackupBucket{Endpoint: server.URL, Bucket: "backups", Region: "here", CredentialsSecret: "s3"}
	medium, err := openBucket(t.Context(), settings, secretsOf(map[string]map[string][]byte{"s3": {"AWS_ACCESS_KEY_ID": {'a'}, "AWS_SECRET_ACCESS_KEY": {'b'}}}))
	require.NoError(t, err)
	return Store{medium: medium, keys: fixtureStore(t, "testdata").keys}
}

func TestADownloadGoesOnWhileItGetsFurther(t *testing.T) {
	whole, err := os.ReadFile(filepath.Join("testdata", formatOne.Name+fileSuffix))
	require.NoError(t, err)
	hangingUpAfter := func(size int) Store {
		return bucketOn(t, func(w http.ResponseWriter, r *http.Request) {
			reply := httptest.NewRecorder()
			http.ServeContent(reply, r, "", time.Now(), bytes.NewReader(whole))
			maps.Copy(w.Header(), reply.Header())
			w.WriteHeader(reply.Code)
			_, _ = w.Write(reply.Body.Next(size))
		})
	}
	require.NoError(t, verify(t.Context(), hangingUpAfter(100), formatOne))
	require.ErrorContains(t, verify(t.Context(), hangingUpAfter(0), formatOne), "unexpected EOF")
}

func TestDeletingWhatABucketLacks(t *testing.T) {
	answering := func(status int, code string) Store {
		return bucketOn(t, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<Error><Code>"+code+"</Code></Error>", status)
		})
	}
	require.NoError(t, Delete(t.Context(), answering(http.StatusNotFound, minio.NoSuchKey), formatOne))
	require.Error(t, Delete(t.Context(), answering(http.StatusForbidden, minio.AccessDenied), formatOne))
}
