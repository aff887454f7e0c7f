//go:build e2e

package bench

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

func BenchmarkShapes(b *testing.B) {
	stocked := func(work string, kinds, each, size int) func(*testing.B) {
		return func(b *testing.B) {
			measured := newStock(b, kinds, each, size).measureSteps(b)
			for _, name := range scaledSteps {
				row{work: name + ", " + work, belay: measured[name].String()}.print()
			}
		}
	}
	b.Run("many-crds", stocked("200 CRDs with 3 objects each", 200, 3, usualSize))
	b.Run("large-objects", stocked("200 objects of 500 KB", 1, 200, 500e3))
	b.Run("large-crds", largeCRDs)
	b.Run("index", func(b *testing.B) {
		server := httptest.NewServer(http.FileServerFS(largeRepository(b, 30e6)))
		b.Cleanup(server.Close)
		findNewest(b, "a repository index of 30 MB", server.URL+"/"+release, release, "--repo", server.URL)
	})
	b.Run("tags", func(b *testing.B) {
		reference := manyTags(b, 5000)
		findNewest(b, "5000 tags", reference, reference, "--plain-http")
	})
}

// largeCRDs upgrades the Prometheus operator's CRDs, of up to 800 KB each.
func largeCRDs(b *testing.B) {
	releases, err := filepath.Glob(filepath.Join(os.Getenv("BELAY_CORPUS"), "prometheus-operator*"))
	require.NoError(b, err)
	if len(releases) == 0 {
		b.Skip("BELAY_CORPUS has no folder prometheus-operator* with CRDs in old/ and new/")
	}
	chartOf := func(version, folder string) chart.Chart {
		// Helm stores a release's own files in one Secret, which these would overfill. It leaves out a subchart's.
		c := chart.New(version)
		c.Name = "crds"
		files, err := filepath.Glob(filepath.Join(releases[0], folder, "*.yaml"))
		require.NoError(b, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(b, err)
			c = c.With("crds/"+filepath.Base(file), string(text))
		}
		return bare(version).WithSubchart(c)
	}
	timings := map[string][]timing{}
	for range *runs {
		b.Run("stage", func(b *testing.B) {
			s := newSite(b)
			s.install(b, chartOf("1.0.0", "old"))
			w := s.newRun(folderOf(b, chartOf("1.1.0", "new")))
			for _, name := range harness.Steps {
				took, result := w.step(b, name)
				timings[name] = append(timings[name], took)
				if name == "crd-migrate" {
					require.Contains(b, result.Get("crds").Raw, `"changed":true`)
				}
			}
		})
	}
	for _, name := range harness.Steps {
		if len(timings[name]) > 0 {
			row{work: name + ", CRDs of up to 800 KB", belay: summary(timings[name]).String()}.print()
		}
	}
}

// findNewest has detect and Helm each find and fetch version 1.1.0.
func findNewest(b *testing.B, among, reference string, helmArgs ...string) {
	s := newSite(b)
	s.install(b, bare("1.0.0"))
	sides := inTurn(
		func() timing {
			took, result := s.newRun(reference).with("BELAY_PLAN_ONLY=true").step(b, "detect")
			require.Equal(b, "1.1.0", result.Get("target.version").Str)
			return took
		},
		func() timing {
			took, output := s.measure(b, append([]string{"helm4", "show", "chart"}, helmArgs...)...)
			require.Contains(b, output, "version: 1.1.0")
			return took
		})
	faster("detect, "+among, sides[0], "helm show chart", sides[1], 0)
}

func largeRepository(b *testing.B, size int) fstest.MapFS {
	archive, err := bare("1.1.0").Archive()
	require.NoError(b, err)
	index := []byte("apiVersion: v1\nentries:\n")
	entry := func(name, version string) {
		index = fmt.Appendf(index, "  - apiVersion: v2\n    appVersion: %[2]s\n    created: \"2026-01-01T00:00:00Z\"\n    description: %[3]s\n    digest: '%[4]x'\n"+
			"    keywords:\n    - database\n    - operator\n    name: %[1]s\n    urls:\n    - %[1]s-%[2]s.tgz\n    version: %[2]s\n",
			name, version, strings.Repeat("It runs a database. ", 20), sha256.Sum256(archive))
	}
	history := func(name string) {
		index = fmt.Appendf(index, "  %s:\n", name)
		for patch := range 300 {
			entry(name, fmt.Sprintf("0.1.%d", patch))
		}
	}
	for i := 0; len(index) < size; i++ {
		history(fmt.Sprintf("chart-%d", i))
	}
	history(release)
	entry(release, "1.1.0")
	return fstest.MapFS{"index.yaml": {Data: index}, release + "-1.1.0.tgz": {Data: archive}}
}

func manyTags(b *testing.B, count int) (reference string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	b.Cleanup(server.Close)
	reference, err := bare("1.1.0").Push(b.Context(), server.Listener.Addr().String()+"/charts")
	require.NoError(b, err)
	for i := range count - 1 {
		require.NoError(b, crane.Tag(strings.TrimPrefix(reference, "oci://")+":1.1.0", fmt.Sprintf("0.%d.%d", i/50, i%50), crane.Insecure))
	}
	return reference
}
