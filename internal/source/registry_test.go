package source

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	containers "github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
)

func realRegistry() http.HandlerFunc {
	return containers.New(containers.Logger(log.New(io.Discard, "", 0))).ServeHTTP
}

func TestRegistry(t *testing.T) {
	var damage atomic.Bool
	backend := realRegistry()
	host := hostOf(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if damage.Load() && strings.Contains(r.URL.Path, "/blobs/") {
			_, _ = io.WriteString(w, "other bytes")
			return
		}
		backend(w, r)
	}))
	charts := packaged(t, "1.0.0", "v1.1.0", "1.1.1+up2", "1.2.0-rc.1")
	for _, version := range []string{"1.0.0", "v1.1.0", "1.1.1+up2", "1.2.0-rc.1"} {
		helm(t, "push", "--plain-http", filepath.Join(charts, "widget-"+version+".tgz"), "oci://"+host+"/charts")
	}
	const plain = "plainHTTP: true\nchart: oci://%s/charts/%s\n"
	s := open(t, nil, plain, host, "widget/")

	t.Run("pins the very bytes that were pushed", func(t *testing.T) {
		versions, err := s.Versions(t.Context())
		require.NoError(t, err)
		choice, err := Choose("1.0.0", versions, Policy{})
		require.NoError(t, err)
		artifact, err := s.Fetch(t.Context(), choice.Next)
		require.NoError(t, err)
		pushed, err := os.ReadFile(filepath.Join(charts, "widget-1.1.1+up2.tgz"))
		require.NoError(t, err)
		version := Version{Number: "1.1.1+up2", Tag: "1.1.1_up2", AppVersion: "7.1.1.1+up2"}
		assert.Equal(t, Artifact{Kind: Chart, Bytes: pushed, Digest: digestOf(pushed), Version: version, Name: "widget"}, artifact)
	})
	t.Run("looks a tag up", func(t *testing.T) {
		artifact, err := s.Fetch(t.Context(), Version{Number: "1.1.0"})
		require.NoError(t, err)
		assert.Equal(t, "v1.1.0", artifact.Version.Tag)
	})
	t.Run("takes a tag in the address", func(t *testing.T) {
		version := newest(t, open(t, nil, plain, host, "widget:1.0.0")).Version
		assert.Equal(t, Version{Number: "1.0.0", Tag: "1.0.0", AppVersion: "7.1.0.0", Only: true}, version)
	})
	t.Run("reads dates for a minimum age", func(t *testing.T) {
		assert.WithinDuration(t, time.Now(), newest(t, open(t, nil, plain+"minimumAge: 1d", host, "widget")).Version.Published, time.Hour)
	})
	t.Run("reads the changes in between", func(t *testing.T) {
		assert.Equal(t, []Note{
			{Version: "1.1.0", Title: "Chart changes", Text: "- changed in v1.1.0"},
			{Version: "1.1.1+up2", Title: "Chart changes", Text: "- changed in 1.1.1+up2"},
		}, s.Notes(t.Context(), Version{Number: "1.0.0"}, Version{Number: "1.1.1+up2"}))
	})
	t.Run("names a wrong chart", func(t *testing.T) {
		_, err := open(t, nil, plain, host, "wigdet").Versions(t.Context())
		assert.ErrorIs(t, err, fault.ErrBadInput)
		assert.EqualError(t, err, "there is no chart at oci://"+host+"/charts/wigdet: check its path and name")
	})
	t.Run("knows which images exist", func(t *testing.T) {
		notRegistry := hostOf(serve(t, http.NotFound))
		for image, want := range map[string][2]bool{
			host + "/charts/widget:1.0.0": {true, true},
			host + "/charts/widget:9.9.9": {false, true},
			host + "/charts/widget":       {false, true},
			host + "/nothing:1.0.0":       {false, true},
			notRegistry + "/widget:1.0.0": {false, false},
			"NOT AN IMAGE":                {false, false},
		} {
			found, known := s.findImage(t.Context(), image)
			assert.Equal(t, want, [2]bool{found, known}, image)
		}
		_, known := ImageExists(t.Context(), host+"/charts/widget:1.0.0", false)
		assert.False(t, known, "plain HTTP is never tried unasked")
	})
	t.Run("finds a chart in an index", func(t *testing.T) {
		call := func(method, name, body string) *httptest.ResponseRecorder {
			reply := httptest.NewRecorder()
			backend(reply, httptest.NewRequest(method, "/v2/charts/widget/manifests/"+name, strings.NewReader(body)))
			require.Less(t, reply.Code, 300, reply.Body)
			return reply
		}
		other, chart := call(http.MethodPut, "other", "{}"), call(http.MethodGet, "1.0.0", "")
		call(http.MethodPut, "both", fmt.Sprintf(`{"manifests": [{"digest": %q}, {"digest": %q}]}`, other.Header().Get("Docker-Content-Digest"), digestOf(chart.Body.Bytes())))
		assert.Equal(t, "1.0.0", newest(t, open(t, nil, plain, host, "widget:both")).Version.Number)
	})
	t.Run("refuses damaged bytes", func(t *testing.T) {
		damage.Store(true)
		_, err := tryNewest(t, s)
		assert.ErrorContains(t, err, "do not have the digest")
	})
}

func TestConnectionFaultsAreNamed(t *testing.T) {
	t.Parallel()
	plain := hostOf(serve(t, realRegistry()))
	secure, _ := serveTLS(t, realRegistry())
	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for want, c := range map[string]struct {
		host      string
		plainHTTP bool
	}{
		"set plainHTTP (BELAY_PLAIN_HTTP=true)": {plain, false},
		"expects TLS":                           {hostOf(secure), true},
		"put its CA under ca.crt":               {hostOf(secure), false},
		"cannot reach":                          {hostOf(hangsUp), true},
	} {
		_, err := open(t, nil, "chart: oci://me:planted@%s/widget\nplainHTTP: %t", c.host, c.plainHTTP).Versions(t.Context())
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, c.host)
		assert.NotContains(t, err.Error(), "planted")
	}
}

func TestAllowingPlainHTTPKeepsTLSForOtherImages(t *testing.T) {
	secure, ca := serveTLS(t, realRegistry())
	s := open(t, secret{"ca.crt": ca}, "chart: .\nsecret: s\nplainHTTP: true")
	found, known := s.findImage(t.Context(), hostOf(secure)+"/widget:1.0.0")
	assert.Equal(t, [2]bool{false, true}, [2]bool{found, known})
}

func TestFiveThousandTagsInPages(t *testing.T) {
	var tags []string
	for i := range 5000 {
		tags = append(tags, fmt.Sprintf("1.%d.%d", i/50, i%50))
	}
	slices.Sort(tags)
	var requests atomic.Int32
	server, ca := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 3 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		from := slices.Index(tags, r.FormValue("last")) + 1
		page := tags[from : from+1000]
		if from+1000 < len(tags) {
			w.Header().Set("Link", fmt.Sprintf(`</v2/widget/tags/list?n=1000&last=%s>; rel="next"`, page[999]))
		}
		_ = json.NewEncoder(w).Encode(map[string][]string{"tags": page})
	})
	versions, err := open(t, secret{"ca.crt": ca}, "chart: oci://%s/widget\nsecret: s", hostOf(server)).Versions(t.Context())
	require.NoError(t, err)
	require.Len(t, versions, 5000)
	assert.Equal(t, "1.99.49", versions[4999].Number)
	assert.EqualValues(t, 6, requests.Load())
}

func TestARegistryThatLinksNoPages(t *testing.T) {
	backend, pushed := realRegistry(), 0
	host := hostOf(serve(t, backend))
	for _, count := range []int{tagsPerPage, 2 * tagsPerPage, 2*tagsPerPage + 1} {
		for ; pushed < count; pushed++ {
			backend(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, fmt.Sprint("/v2/widget/manifests/1.0.", pushed), strings.NewReader("{}")))
		}
		versions, err := open(t, nil, "chart: oci://%s/widget\nplainHTTP: true", host).Versions(t.Context())
		require.NoError(t, err)
		assert.Equal(t, count, len(versions))
	}
}

func TestAnEmptyPageOfTagsIsNotTheLast(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", `<?last=cursor>; rel="next"`)
		_, _ = io.WriteString(w, map[string]string{"": `{"tags": null}`, "cursor": `{"tags": ["1.0.0"]}`}[r.FormValue("last")])
	})
	assert.Equal(t, "1.0.0", listed(t, open(t, nil, "chart: oci://%s/widget\nplainHTTP: true", hostOf(server))))
}

// Nothing is contacted: the login is only looked up.
func TestDockerHubHasItsLoginUnderEitherName(t *testing.T) {
	for _, host := range []string{"docker.io", "registry-1.docker.io"} {
		s := open(t, secret{"username": "me", "password": "planted"}, "chart: oci://%s/example/widget\nsecret: s", host)
		found, err := s.access.registryLogin(t.Context(), "registry-1.docker.io")
		require.NoError(t, err)
		assert.Equal(t, "planted", found.Password, host)
	}
}

func BenchmarkChooseAmongFiveThousand(b *testing.B) {
	var versions []Version
	for i := range 5000 {
		versions = append(versions, tagged(fmt.Sprintf("1.%d.%d", i/50, i%50), ""))
	}
	for b.Loop() {
		_, err := Choose("1.0.0", versions, Policy{})
		require.NoError(b, err)
	}
}
