package source

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/profile"
)

func TestGitHubReleases(t *testing.T) {
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer planted", r.Header.Get("Authorization"))
		page := []published{{Tag: "op/v1.4.0", Draft: true}, {Tag: "op/v1.3.0", Prerelease: true}, {Tag: "op/v1.2.0", Body: strings.Repeat("é", maxNote)}, {Tag: "v1.1.5"}}
		if r.FormValue("page") == "2" {
			page = []published{{Tag: "op/v1.2.0-rc.1", Prerelease: true}, {Tag: "op/v1.1.0", Name: "First", Body: "one"}, {Tag: "op/v1.0.0"}}
		} else {
			w.Header().Set("Link", fmt.Sprintf(`<http://%s/repositories/7/releases?page=2>; rel="next", <http://%[1]s/last>; rel="last"`, r.Host))
		}
		_ = json.NewEncoder(w).Encode(page)
	})
	s := open(t, secret{"token": "planted"}, "manifests: '%s/{version}.yaml'\nreleases: {github: a/b, api: '%[1]s/', tagPrefix: op/, secret: s}", api.URL)
	assert.Equal(t, "op/v1.0.0 op/v1.1.0 op/v1.2.0-rc.1 op/v1.2.0", listed(t, s))

	notes := s.Notes(t.Context(), Version{Number: "1.0.0"}, Version{Number: "1.2.0"})
	require.Len(t, notes, 2)
	assert.Equal(t, Note{Version: "1.1.0", Title: "First", Text: "one"}, notes[0])
	assert.Len(t, notes[1].Text, maxNote)
	assert.Contains(t, notes[1].Missing, "over the limit")
}

func TestARepositoryWithoutReleases(t *testing.T) {
	api := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("[]")) })
	_, err := open(t, nil, "manifests: '%s/{version}.yaml'\nreleases: {github: a/b, api: '%[1]s'}", api.URL).Versions(t.Context())
	assert.EqualError(t, err, "a/b has published no releases: to take its tags for versions, set releases.git")
}

func TestReleasesFollowFromTheAddress(t *testing.T) {
	for address, want := range map[string]profile.Releases{
		"https://github.com/a/b/releases/download/{version}/a.yaml": {GitHub: "a/b"},
		"https://raw.githubusercontent.com/a/b/v{number}/a.yaml":    {GitHub: "a/b"},
		"https://git.example.test/a/b//config?ref={version}":        {Git: "https://git.example.test/a/b"},
		"https://example.test/{version}/a.yaml":                     {},
	} {
		assert.Equal(t, want, implied(profile.Releases{}, []string{address}), address)
	}
}

func TestChangelog(t *testing.T) {
	const changelog = "# Changelog\n## Unreleased\nsoon\n## [7.2.0] - 2026-01-02\n### Needs Kubernetes 1.30\n```\n# 7.0.0\n```\n### v7.1.1\nfix\n## 7.1.0\nfirst\n## 7.0.0\nold\n"
	server := serve(t, files(folder(t, map[string]string{"CHANGELOG.md": changelog, "1.1.0.md": "page"})))
	chart := folder(t, map[string]string{"Chart.yaml": "name: widget\nversion: 1.1.0"})
	from, to := Version{Number: "1.0.0", AppVersion: "v7.0.0"}, Version{Number: "1.1.0", AppVersion: "v7.2.0"}
	var texts []string
	for _, name := range []string{"CHANGELOG.md", "{version}.md"} {
		for _, note := range open(t, nil, "chart: %s\nreleases: {changelog: '%s/%s'}", chart, server.URL, name).Notes(t.Context(), from, to) {
			texts = append(texts, note.Text+note.Missing)
		}
	}
	assert.Equal(t, []string{"## 7.1.0\nfirst", "### v7.1.1\nfix", "## [7.2.0] - 2026-01-02\n### Needs Kubernetes 1.30\n```\n# 7.0.0\n```", "page"}, texts)
}

func TestNotesSayWhatIsMissing(t *testing.T) {
	server := serve(t, http.NotFound)
	chart := folder(t, map[string]string{"Chart.yaml": "name: widget\nversion: 1.1.0"})
	from, to := Version{Number: "1.0.0"}, Version{Number: "1.1.0"}
	notes := open(t, nil, "chart: %s\nreleases: {github: a/b, api: '%s', changelog: '%[2]s/log?sig=planted'}", chart, server.URL).Notes(t.Context(), from, to)
	require.Len(t, notes, 2)
	assert.Contains(t, notes[0].Missing, "has no repository a/b")
	assert.Contains(t, notes[1].Missing, "/log answered 404")
	assert.NotContains(t, fmt.Sprint(notes), "planted")

	assert.Contains(t, open(t, nil, "chart: %s", chart).Notes(t.Context(), from, to)[0].Missing, "None were found")
}
