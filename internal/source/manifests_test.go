package source

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
)

func objectNames(artifact Artifact) string {
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^  name: (\S+)`).FindAllSubmatch(artifact.Bytes, -1) {
		names = append(names, string(match[1]))
	}
	return strings.Join(names, " ")
}

func TestAFixedFileNamesItsVersion(t *testing.T) {
	labelled := configMap("a") + "  labels: {app.kubernetes.io/version: v1.2.0}\n"
	root := folder(t, map[string]string{"plain.yaml": configMap("a"), "labelled.yaml": "# ours\n---\n" + labelled + "---\n"})
	plain := newest(t, open(t, nil, "manifests: %s/plain.yaml", root))
	assert.Equal(t, configMap("a"), string(plain.Bytes))
	assert.Equal(t, "sha256-"+plain.Digest[7:19], plain.Version.Number)
	assert.Equal(t, Version{Number: "1.2.0", Tag: "v1.2.0", Only: true, Mutable: true}, newest(t, open(t, nil, "manifests: %s/labelled.yaml", root)).Version)
	assert.Equal(t, "3.0.0", newest(t, open(t, nil, "manifests: %s/plain.yaml\nversion: v3.0.0", root)).Version.Number)
}

func TestFoldersOfManifests(t *testing.T) {
	root := folder(t, map[string]string{
		"v1.0.0/a.yaml":               configMap("old"),
		"v1.1.0/a.yaml":               strings.TrimSpace(configMap("a")),
		"v1.1.0/b/b.yml":              byteOrderMark + configMap("b"),
		"v1.1.0/c/kustomization.yaml": "resources: [c.yaml]\nnameSuffix: -{number}",
		"v1.1.0/c/c.yaml":             configMap("c"),
		"v1.1.0/c/unused.yaml":        configMap("unused"),
		"v1.1.0/.hidden/a.yaml":       configMap("hidden"),
		"v1.1.0/README.md":            "text",
		"notes/a.yaml":                configMap("notes"),
	})
	s := open(t, nil, "manifests: '%s/{version}/'", root)
	assert.Equal(t, "v1.0.0 v1.1.0", listed(t, s))
	artifact := newest(t, s)
	assert.Equal(t, "a b c-1.1.0", objectNames(artifact))
	assert.NotContains(t, string(artifact.Bytes), byteOrderMark)
	assert.Equal(t, artifact.Digest, newest(t, s).Digest)
}

func TestManifestsByURL(t *testing.T) {
	server := serve(t, files(folder(t, map[string]string{"v1.1.0/crds.yaml": configMap("crds"), "v1.1.0/widget-1.1.0.yaml": configMap("widget")})))
	const both = "manifests: ['%s/{version}/crds.yaml', '%[1]s/{version}/widget-{number}.yaml']\n"
	for _, version := range []string{"v1.1.0", "1.1.0"} {
		artifact := newest(t, open(t, nil, both+"version: %s", server.URL, version))
		assert.Equal(t, "crds widget", objectNames(artifact))
		assert.Equal(t, Version{Number: "1.1.0", Tag: "v1.1.0"}, artifact.Version)
	}
	assert.Equal(t, "our-crds our-widget", objectNames(newest(t, open(t, nil, both+"version: v1.1.0\nkustomize: {namePrefix: our-}", server.URL))))

	overlay := folder(t, map[string]string{"kustomization.yaml": "namePrefix: our-\nresources:\n- " + server.URL + "/{version}/crds.yaml"})
	assert.Equal(t, "our-crds", objectNames(newest(t, open(t, nil, "manifests: %s/kustomization.yaml\nversion: 1.1.0", overlay))))

	_, err := open(t, nil, both, server.URL).Versions(t.Context())
	assert.ErrorContains(t, err, "name an exact version, or set releases.github")
	_, err = tryNewest(t, open(t, nil, both+"version: 2.0.0", server.URL))
	assert.ErrorContains(t, err, "/2.0.0/crds.yaml answered 404")
}

func TestWrongManifests(t *testing.T) {
	root := folder(t, map[string]string{
		"good.yaml": configMap("a"), "empty.yaml": "# nothing\n", "page.yaml": "<html>a page</html>", "broken.yaml": "a: [",
		"bare/README.md": "", "k/kustomization.yaml": "resources: [missing.yaml]", "out/kustomization.yaml": "resources: [../good.yaml]",
	})
	for name, want := range map[string]string{
		"missing.yaml": "no such file",
		"empty.yaml":   "there are no objects",
		"bare":         "there are no objects",
		"page.yaml":    "document 1 has no apiVersion and kind",
		"broken.yaml":  "not valid YAML",
		"k":            "missing.yaml",
		"out":          "does not build",
	} {
		// Beside a good file too, or all that the wrong one should hold would be pruned.
		for _, before := range []string{"", root + "/good.yaml,"} {
			_, err := tryNewest(t, open(t, nil, "manifests: %s%s/%s", before, root, name))
			require.ErrorIs(t, err, fault.ErrBadInput, name)
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, name)
		}
	}
}

func TestLocations(t *testing.T) {
	const host = "https://git.example.test"
	for address, want := range map[string]location{
		"deploy/a.yaml":                         {path: "deploy/a.yaml"},
		host + "/a/b/releases/v1/a.yaml":        {url: host + "/a/b/releases/v1/a.yaml"},
		host + "/a/b/raw/a.yaml?ref=v1":         {url: host + "/a/b/raw/a.yaml?ref=v1"},
		host + "/group/a/b//config/x?ref=v1+b":  {git: host + "/group/a/b", path: "config/x", ref: "v1+b"},
		host + "/a/b.git/a.yaml?ref={version}":  {git: host + "/a/b.git", path: "a.yaml", ref: "{version}"},
		host + "/a/b%20c/_git/d/config?ref=v1":  {git: host + "/a/b%20c/_git/d", path: "config", ref: "v1"},
		host + "/a/b.git":                       {git: host + "/a/b.git"},
		host + "/a/b/config/default?version=v1": {git: host + "/a/b", path: "config/default", ref: "v1"},
	} {
		got, err := parseLocation(address)
		require.NoError(t, err)
		assert.Equal(t, want, got, address)
	}
}
