package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
)

func namesIn(t *testing.T, archive []byte) []string {
	t.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	require.NoError(t, err)
	var names []string
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if err == io.EOF {
			return names
		}
		require.NoError(t, err)
		_, name, _ := strings.Cut(header.Name, "/")
		names = append(names, name)
	}
}

func TestAFolderPacksWhatHelmPacks(t *testing.T) {
	for _, ignore := range []string{"", "\uFEFF# notes\r\n*.bak\r\ndocs/\r\n/top.txt\r\nfiles/b.*\r\n.*\r\n", "!*[^k]\n"} {
		chart := folder(t, map[string]string{
			"Chart.yaml": chartYAML("1.0.0"), ".helmignore": ignore, "top.txt": "", "old.bak": "", "docs/a.md": "", ".git/config": "",
			"templates/a.yaml": "", "templates/.hidden": "", "files/top.txt": "", "files/docs": "", "files/b.txt": "", "files/c.bak": "",
		})
		require.NoError(t, os.Symlink(folder(t, map[string]string{"crd.yaml": ""}), filepath.Join(chart, "crds")))
		out := t.TempDir()
		helm(t, "package", chart, "-d", out)
		theirs := newest(t, open(t, nil, "chart: %s/widget-1.0.0.tgz", out))
		ours := newest(t, open(t, nil, "chart: %s/", chart))
		assert.ElementsMatch(t, namesIn(t, theirs.Bytes), namesIn(t, ours.Bytes), ignore)
		assert.Equal(t, theirs.Version, ours.Version)
	}
}

func TestAFolderHasOneDigest(t *testing.T) {
	content := map[string]string{"Chart.yaml": chartYAML("1.0.0"), "templates/a.yaml": configMap("a")}
	first, second := folder(t, content), folder(t, content)
	require.NoError(t, os.Chtimes(filepath.Join(second, "Chart.yaml"), time.Unix(5, 0), time.Unix(5, 0)))
	artifact := newest(t, open(t, nil, "chart: %s", first))
	assert.Equal(t, artifact.Digest, newest(t, open(t, nil, "chart: %s", second)).Digest)
	helm(t, "template", filepath.Join(folder(t, map[string]string{"packed.tgz": string(artifact.Bytes)}), "packed.tgz"))
}

func TestWrongLocalCharts(t *testing.T) {
	root := folder(t, map[string]string{"text.tgz": "text", "large.tgz": "", "nameless/Chart.yaml": "version: 1.0.0", "loop/Chart.yaml": chartYAML("1.0.0")})
	require.NoError(t, os.Truncate(filepath.Join(root, "large.tgz"), maxChart+1))
	require.NoError(t, os.Symlink(".", filepath.Join(root, "loop", "again")))
	for name, want := range map[string]string{
		"missing":   "is no folder or file here",
		".":         "has no Chart.yaml",
		"text.tgz":  "not a gzip archive",
		"large.tgz": "larger than the limit of 32 MiB",
		"nameless":  "lacks a name",
		"loop":      "too many levels of symbolic links",
	} {
		_, err := open(t, nil, "chart: %s/%s", root, name).Versions(t.Context())
		assert.ErrorIs(t, err, fault.ErrBadInput, name)
		assert.ErrorContains(t, err, want)
	}
}
