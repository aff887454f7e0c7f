package source

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
)

func TestRepository(t *testing.T) {
	charts := packaged(t, "1.0.0", "v1.1.0")
	helm(t, "repo", "index", charts)
	server, ca := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "planted" && r.Header.Get("Authorization") != "Bearer planted" && r.FormValue("sig") != "planted" {
			http.Error(w, "refused "+r.URL.String()+password, http.StatusUnauthorized)
			return
		}
		http.StripPrefix("/stable", files(charts)).ServeHTTP(w, r)
	})
	archive, err := os.ReadFile(filepath.Join(charts, "widget-v1.1.0.tgz"))
	require.NoError(t, err)
	base, withLogin := server.URL+"/stable", "https://me:planted@"+hostOf(server)+"/stable"

	for name, c := range map[string]struct {
		chart string
		data  secret
	}{
		"password":       {base + "/widget/", secret{"ca.crt": ca, "username": "me", "password": "planted\n"}},
		"token":          {base + "/widget", secret{"ca.crt": ca, "token": "planted"}},
		"login in URL":   {withLogin + "/widget", secret{"ca.crt": ca}},
		"token in query": {base + "/widget?sig=planted", secret{"ca.crt": ca}},
		"archive":        {withLogin + "/widget-v1.1.0.tgz", secret{"ca.crt": ca}},
	} {
		artifact := newest(t, open(t, c.data, "chart: %s\nsecret: s", c.chart))
		assert.Equal(t, archive, artifact.Bytes, name)
		assert.Equal(t, "1.1.0", artifact.Version.Number, name)
		assert.Equal(t, name == "archive", artifact.Version.Published.IsZero(), name)
	}

	for want, chart := range map[string]string{
		`no chart named "widgets"; did you mean "widget"?`: withLogin + "/widgets",
		"no Helm repository index at":                      withLogin + "/sub/widget",
		"the login is missing or not allowed":              "https://me:planted2@" + hostOf(server) + "/stable/widget?sig=planted2",
	} {
		_, err := open(t, secret{"ca.crt": ca}, "chart: %s\nsecret: s", chart).Versions(t.Context())
		require.ErrorIs(t, err, fault.ErrBadInput)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "planted")
	}

	t.Run("Helm's own login", func(t *testing.T) {
		saved := folder(t, map[string]string{"r.yaml": fmt.Sprintf("repositories: [{url: '%s/', username: me, password: planted}]", base)})
		t.Setenv("HELM_REPOSITORY_CONFIG", filepath.Join(saved, "r.yaml"))
		assert.Equal(t, "1.0.0 v1.1.0", listed(t, open(t, secret{"ca.crt": ca}, "chart: %s/widget\nsecret: s", base)))
	})
}

func TestWhatAnIndexPointsTo(t *testing.T) {
	charts := packaged(t, "1.0.0")
	elsewhere := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization")+r.URL.RawQuery)
		files(charts)(w, r)
	})
	registry := hostOf(serve(t, realRegistry()))
	helm(t, "push", "--plain-http", filepath.Join(charts, "widget-1.0.0.tgz"), "oci://"+registry)
	archive := elsewhere.URL + "/widget-1.0.0.tgz"
	for entry, want := range map[string]string{
		"version: 1.0.0, urls: ['" + archive + "']":                     "",
		"version: 1.0.0, urls: ['oci://" + registry + "/widget:1.0.0']": "",
		"version: 1.0.0, urls: ['" + archive + "'], digest: abc":        "does not have the digest that its index lists",
		"version: 1.0.1, urls: ['" + archive + "']":                     "published as 1.0.1, and its Chart.yaml says 1.0.0",
		"version: 1.0.0, urls: ['" + elsewhere.URL + "/']":              "is not a Helm chart",
	} {
		index := serve(t, files(folder(t, map[string]string{"index.yaml": "entries:\n  widget:\n  - {" + entry + "}\n"})))
		_, err := tryNewest(t, open(t, secret{"token": "planted"}, "chart: %s/widget?sig=planted\nsecret: s\nplainHTTP: true", index.URL))
		if want == "" {
			assert.NoError(t, err, entry)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestAnArchiveStaysPackedAndGetsTheRepositorysToken(t *testing.T) {
	archive, err := pack(folder(t, map[string]string{"Chart.yaml": chartYAML("1.0.0")}))
	require.NoError(t, err)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "sig=planted", r.URL.RawQuery)
		if r.URL.Path == "/index.yaml" {
			_, _ = w.Write([]byte("entries: {widget: [{version: 1.0.0, urls: ['a.tgz?sig=stale']}]}"))
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(archive)
	})
	assert.Equal(t, archive, newest(t, open(t, nil, "chart: %s/widget?sig=planted", server.URL)).Bytes)
}

func TestOpenRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"{}":                                           "neither a chart nor manifests",
		"chart: https://example.test":                  "end the repository's URL with the chart's name",
		"chart: oci://example.test":                    "expected oci://host/path/name",
		"chart: oci://example.test/Widget":             "in lower case",
		"chart: s3://me:planted@example.test/a":        "expected oci://",
		"chart: https://me:pl/anted@example.test/a":    "https://example.test/a is not a URL",
		"manifests: git@example.test:a/b.git":          "only https and http",
		"manifests: https://example.test/a/b//../c":    "leaves the repository",
		"{chart: oci://example.test/a, secret: wrong}": "has none of the keys",
	} {
		_, err := tryOpen(t, secret{"user": "me"}, text)
		require.ErrorIs(t, err, fault.ErrBadInput, text)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "anted")
	}
}

func TestIndexInEveryStyle(t *testing.T) {
	const block = "apiVersion: v1\nentries:\n  other:\n  - description: |\n      widget:\n      - version: 9.9.9\n    urls: &urls [a.tgz]\n" +
		"# comment\n  widget:\n  - version: 1.20\n\n    urls: [a.tgz]\n  widget-crds:\n  - version: 8.0.0\ngenerated: now\n"
	for name, index := range map[string]string{
		"block":  block,
		"CRLF":   byteOrderMark + strings.ReplaceAll(block, "\n", "\r\n"),
		"quoted": strings.Replace(block, "\n  widget:", "\n  \"widget\":", 1),
		"anchor": strings.Replace(block, "urls: [a.tgz]", "urls: *urls", 1),
		"flow":   "entries: {other: [], widget-crds: [], widget: [{version: 1.20, urls: [a.tgz]}]}",
		"JSON":   `{"entries": {"other": [], "widget-crds": [], "widget": [{"version": "1.20", "urls": ["a.tgz"]}]}}`,
	} {
		entries, charts, err := readIndex([]byte(index), "widget")
		require.NoError(t, err, name)
		assert.Equal(t, []indexEntry{{metadata: metadata{Version: "1.20"}, URLs: []string{"a.tgz"}}}, entries, name)
		assert.ElementsMatch(t, []string{"other", "widget", "widget-crds"}, charts, name)
	}
	_, _, err := readIndex([]byte("<html>a page</html>"), "widget")
	assert.ErrorIs(t, err, errNoEntries)
}

func BenchmarkIndexOfThirtyMegabytes(b *testing.B) {
	index := bytes.NewBufferString("apiVersion: v1\nentries:\n")
	for chart := 0; index.Len() < 30<<20; chart++ {
		fmt.Fprintf(index, "  chart-%d:\n", chart)
		for version := range 300 {
			fmt.Fprintf(index, "  - version: 1.%d.0\n    urls:\n    - chart.tgz\n    keywords:\n%s", version, strings.Repeat("    - one of many keywords\n", 30))
		}
	}
	for b.Loop() {
		entries, _, err := readIndex(index.Bytes(), "chart-100")
		require.NoError(b, err)
		require.Len(b, entries, 300)
	}
}
