package source

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/testgitea"
	"belay/internal/web"
)

func TestGitea(t *testing.T) {
	gitea := testgitea.Start(t)
	repository := gitea.Repository(t, "widget")
	address := gitea.URL + "/" + testgitea.User + "/widget"
	for _, version := range []string{"1.0.0", "1.1.0"} {
		gitea.Commit(t, repository, "main", map[string]string{
			"config/base/a.yaml":                configMap("widget-" + version),
			"config/base/kustomization.yaml":    "resources: [a.yaml]",
			"config/default/kustomization.yaml": "resources: [../base]\nnamePrefix: default-",
		})
		gitea.Call(t, http.MethodPost, repository+"/releases", fmt.Sprintf(`{"tag_name": "v%s", "target_commitish": "main", "body": "notes of %[1]s"}`, version))
	}
	gitea.Call(t, http.MethodPost, repository+"/tags", `{"tag_name": "v1.2.0", "message": "annotated", "target": "main"}`)
	gitea.Commit(t, repository, "main", map[string]string{"config/base/a.yaml": configMap("unreleased")})
	token := secret{"token": gitea.Token}

	t.Run("a path in Git, with no git program", func(t *testing.T) {
		t.Setenv("PATH", "")
		s := open(t, token, "manifests: '%s//config/default?ref={version}'\nsecret: s", address)
		assert.Equal(t, "v1.0.0 v1.1.0 v1.2.0", listed(t, s))
		assert.Equal(t, "default-widget-1.1.0", objectNames(newest(t, s)))
		first, err := s.Fetch(t.Context(), Version{Number: "1.0.0"})
		require.NoError(t, err)
		assert.Equal(t, "default-widget-1.0.0", objectNames(first))
		assert.Equal(t, "unreleased", objectNames(newest(t, open(t, token, "manifests: %s.git/config/base/a.yaml\nsecret: s", address))))
	})
	t.Run("a remote base", func(t *testing.T) {
		t.Setenv("PATH", "")
		overlay := folder(t, map[string]string{"kustomization.yaml": "namePrefix: our-\nresources:\n- " + address + "/config/default?ref={version}"})
		s := open(t, token, "manifests: %s\nsecret: s\nreleases: {git: '%s'}", overlay, address)
		assert.Equal(t, "our-default-widget-1.1.0", objectNames(newest(t, s)))
	})
	t.Run("releases", func(t *testing.T) {
		s := open(t, token, "manifests: '%s//config/base?ref={version}'\nsecret: s\nreleases: {github: platform/widget, api: '%s/api/v1'}", address, gitea.URL)
		assert.Equal(t, "v1.0.0 v1.1.0", listed(t, s))
		assert.False(t, newest(t, s).Version.Published.IsZero())
		notes := s.Notes(t.Context(), Version{Number: "1.0.0"}, Version{Number: "1.1.0"})
		require.Len(t, notes, 1)
		assert.Equal(t, "notes of 1.1.0", notes[0].Text)
	})
	t.Run("refusals", func(t *testing.T) {
		for want, c := range map[string]struct{ token, manifests string }{
			"the login is missing or not allowed": {"planted", address + "//config?ref={version}"},
			"there is no Git repository":          {gitea.Token, address + "s//config?ref={version}"},
			`no tag or branch "v9"`:               {gitea.Token, address + "//config?ref=v9"},
			"has no missing at v1.2.0":            {gitea.Token, address + "//missing?ref={version}"},
		} {
			_, err := tryNewest(t, open(t, secret{"token": c.token}, "manifests: '%s'\nsecret: s", c.manifests))
			require.ErrorIs(t, err, fault.ErrBadInput, want)
			assert.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), c.token)
		}
	})
	t.Run("a private registry", func(t *testing.T) {
		gitea.Call(t, http.MethodPost, "/orgs", `{"username": "private", "visibility": "private"}`)
		basic := strings.TrimPrefix(web.Basic(testgitea.User, testgitea.Password), "Basic ")
		docker := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, gitea.Host, basic)
		saved := filepath.Join(folder(t, map[string]string{"config.json": docker}), "config.json")
		helm(t, "push", "--plain-http", "--registry-config", saved, filepath.Join(packaged(t, "1.0.0"), "widget-1.0.0.tgz"), "oci://"+gitea.Host+"/private")
		text := "chart: oci://" + gitea.Host + "/private/widget\nplainHTTP: true\n"
		for _, data := range []secret{
			{"username": testgitea.User, "password": testgitea.Password},
			{"username": testgitea.User, "token": gitea.Token},
			{".dockerconfigjson": docker},
		} {
			s := open(t, data, "%ssecret: s", text)
			assert.Equal(t, "1.0.0", newest(t, s).Version.Number)
			found, known := s.findImage(t.Context(), gitea.Host+"/private/widget:2.0.0")
			assert.Equal(t, [2]bool{false, true}, [2]bool{found, known})
		}
		_, err := open(t, secret{"username": testgitea.User, "password": "planted"}, "%ssecret: s", text).Versions(t.Context())
		assert.ErrorContains(t, err, "the login is missing or not allowed")
		_, known := ImageExists(t.Context(), gitea.Host+"/private/widget:1.0.0", true)
		assert.False(t, known)

		t.Setenv("HELM_REGISTRY_CONFIG", saved)
		assert.Equal(t, "1.0.0", listed(t, open(t, nil, "%s", text)))
	})
}
