package images_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/images"
)

// compile returns a folder with an empty program named detect.
func compile(t *testing.T, environment ...string) string {
	t.Helper()
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "main.go"), []byte("package main\nfunc main() {}\n"), 0o644))
	build := exec.Command("go", "build", "-o", "detect", "main.go")
	build.Dir, build.Env = folder, append(os.Environ(), environment...)
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return folder
}

func regularFiles(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	archive := tar.NewReader(mutate.Extract(image))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(archive)
			require.NoError(t, err)
		}
	}
}

func TestAnImageHoldsItsStepAndNoOtherProgram(t *testing.T) {
	folder := compile(t, "GOOS=linux", "CGO_ENABLED=0")
	image, err := images.Build(folder, "detect", "v1")
	require.NoError(t, err)

	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "65532:65532", config.Config.User)
	assert.Equal(t, []string{"/bin/detect"}, config.Config.Entrypoint)
	assert.Equal(t, "linux/"+runtime.GOARCH, config.Platform().String())

	files := regularFiles(t, image)
	assert.Equal(t, []string{"bin/detect", "etc/passwd", "etc/ssl/certs/ca-certificates.crt", "etc/zoneinfo.zip"}, slices.Sorted(maps.Keys(files)))
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]))
	zones, err := zip.NewReader(bytes.NewReader(files["etc/zoneinfo.zip"]), int64(len(files["etc/zoneinfo.zip"])))
	require.NoError(t, err)
	_, err = zones.Open("Europe/Berlin")
	assert.NoError(t, err)

	require.NoError(t, os.Chtimes(filepath.Join(folder, "detect"), time.Unix(1, 0), time.Unix(1, 0)))
	again, err := images.Build(folder, "detect", "v1")
	require.NoError(t, err)
	first, err := image.Digest()
	require.NoError(t, err)
	second, err := again.Digest()
	require.NoError(t, err)
	assert.Equal(t, first, second)
}

func TestABinaryThatMayNeedLibrariesIsRefused(t *testing.T) {
	_, err := images.Build(compile(t, "CGO_ENABLED=1"), "detect", "v1")
	assert.ErrorContains(t, err, "built with GOOS="+runtime.GOOS+" CGO_ENABLED=1")
}

func TestRepository(t *testing.T) {
	for registry, want := range map[string]string{
		"registry.example/team/belay": "registry.example/team/belay/detect",
		" registry.example/belay/ ":   "registry.example/belay/detect",
		"localhost:5000":              "localhost:5000/detect",
	} {
		repository, err := images.Repository(registry, "detect", false)
		require.NoError(t, err)
		assert.Equal(t, want, repository.Name())
	}
	for _, registry := range []string{"", "belay", "https://registry.example/belay", "registry.example/Belay"} {
		_, err := images.Repository(registry, "detect", false)
		assert.ErrorContains(t, err, "REGISTRY must look like", registry)
	}
}

func TestPin(t *testing.T) {
	pinned := "example.test/ops/plan@sha256:" + strings.Repeat("a", 64)
	reference, err := name.NewDigest(pinned)
	require.NoError(t, err)
	references := map[string]name.Digest{"plan": reference}

	got, err := images.Pin("- image: registry.example/belay/plan\n  name: plan\n", references)
	require.NoError(t, err)
	assert.Equal(t, "- image: "+pinned+"\n  name: plan\n", got)

	_, err = images.Pin("image: registry.example/belay/planner\n", references)
	assert.ErrorContains(t, err, "planner")
}
