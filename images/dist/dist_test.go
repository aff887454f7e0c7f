package main

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	tekton "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"belay/internal/settings"
)

// generated returns the Tasks and Pipelines of the checkout.
func generated(t *testing.T) string {
	t.Helper()
	paths, err := filepath.Glob("../../*/tekton/belay-*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	var documents []string
	for _, path := range paths {
		document, err := os.ReadFile(path)
		require.NoError(t, err)
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "\n---\n")
}

func TestEveryTaskAndPipelineFitsInTheBundle(t *testing.T) {
	objects, err := selfContained(generated(t))
	require.NoError(t, err)
	require.LessOrEqual(t, len(objects), maxBundled, "Tekton's resolver would refuse the whole bundle")
	for _, object := range objects {
		if pipeline, ok := object.(*tekton.Pipeline); ok {
			assert.Equal(t, "READY", pipeline.Spec.Tasks[0].TaskSpecMetadata().Annotations["tekton.dev/ready"], pipeline.Name)
			pipeline.SetDefaults(t.Context())
			assert.Nil(t, pipeline.Validate(t.Context()), pipeline.Name)
		}
	}
}

func TestAnOverfullBundleIsRefused(t *testing.T) {
	tasks := strings.Repeat("\n---\n{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: more}}", maxBundled+1)
	assert.ErrorContains(t, release{folder: t.TempDir()}.storeBundle(tasks), "at most 20")
}

// standIns gives each architecture a folder in which every binary is an empty program. Only its build information
// names that architecture, which spares compiling Go's runtime again.
func standIns(t *testing.T, architectures ...string) []string {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "main.go"), []byte("package main\nfunc main() {}\n"), 0o644))
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", "empty", "main.go")
	build.Dir, build.Env = root, append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	program, err := os.ReadFile(filepath.Join(root, "empty"))
	require.NoError(t, err)

	var folders []string
	for _, architecture := range architectures {
		folder := filepath.Join(root, "linux-"+architecture)
		require.NoError(t, os.Mkdir(folder, 0o755))
		labelled := bytes.ReplaceAll(program, []byte("GOARCH="+runtime.GOARCH), []byte("GOARCH="+architecture))
		for _, step := range append(settings.Steps(), settings.Step{Name: "belay"}) {
			require.NoError(t, os.WriteFile(filepath.Join(folder, step.Name), labelled, 0o755))
		}
		folders = append(folders, folder)
	}
	return folders
}

func TestAReleaseCoversEachArchitectureAndChecksumsEveryFile(t *testing.T) {
	t.Chdir("../..")
	r := release{folder: t.TempDir(), registry: "example.test/ops", version: "v1.0.0", binaries: standIns(t, "amd64", "arm64")}
	require.NoError(t, r.write(t.Context()))

	for _, step := range settings.Steps() {
		top, err := layout.ImageIndexFromPath(r.path("images", step.Name))
		require.NoError(t, err)
		tagged, err := top.IndexManifest()
		require.NoError(t, err)
		index, err := top.ImageIndex(tagged.Manifests[0].Digest)
		require.NoError(t, err)
		listed, err := index.IndexManifest()
		require.NoError(t, err)
		var platforms []string
		for _, image := range listed.Manifests {
			platforms = append(platforms, image.Platform.String())
		}
		assert.Equal(t, []string{"linux/amd64", "linux/arm64"}, platforms)
		for _, engine := range []string{"tekton", "argo"} {
			installation, err := os.ReadFile(r.path("belay-" + engine + ".yaml"))
			require.NoError(t, err)
			pinned := "image: example.test/ops/" + step.Name + "@" + tagged.Manifests[0].Digest.String()
			assert.True(t, bytes.Contains(installation, []byte(pinned)), "%s lacks %s", engine, pinned)
		}
	}

	check := exec.Command("sha256sum", "--check", "--strict", "SHA256SUMS")
	check.Dir = r.folder
	checked, err := check.CombinedOutput()
	require.NoError(t, err, "%s", checked)
	assert.Contains(t, string(checked), "cli/linux-amd64/belay: OK\ncli/linux-arm64/belay: OK\n")
	require.NoError(t, fs.WalkDir(os.DirFS(r.folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != "SHA256SUMS" {
			assert.Contains(t, string(checked), path+": OK\n")
		}
		return err
	}))
}
