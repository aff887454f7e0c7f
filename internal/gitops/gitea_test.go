package gitops

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"belay/internal/profile"
	"belay/internal/testgitea"
)

func TestGitea(t *testing.T) {
	server := testgitea.Start(t)
	people := giteaSite{t, server, server.Repository(t, "clusters")}
	settings := profile.GitOps{Provider: "gitea", Repository: server.URL + "/" + testgitea.User + "/clusters.git"}
	lossy := losingReplies(t, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Host}))
	lifeOfAPullRequest(t, people, settings, server.Token, lossy+"/api/v1")
}

type giteaSite struct {
	t          *testing.T
	server     testgitea.Server
	repository string
}

func (g giteaSite) call(method, path, body string) string {
	return g.server.Call(g.t, method, g.repository+path, body)
}

func (g giteaSite) read(branch, path string) string {
	return g.call(http.MethodGet, "/raw/"+escape(path)+"?ref="+branch, "")
}

func (g giteaSite) write(branch, path, content string) {
	g.server.Commit(g.t, g.repository, branch, map[string]string{path: content})
}

func (g giteaSite) bodies() []string {
	var pulls []pull
	require.NoError(g.t, json.Unmarshal([]byte(g.call(http.MethodGet, "/pulls?state=open", "")), &pulls))
	var bodies []string
	for _, each := range pulls {
		bodies = append(bodies, each.Body)
	}
	return bodies
}

func (g giteaSite) squash(number int) {
	path := fmt.Sprintf("/pulls/%d", number)
	// Gitea checks for conflicts in the background, and again after each push.
	for steady, deadline := 0, time.Now().Add(2*time.Minute); steady < 6; time.Sleep(500 * time.Millisecond) {
		require.True(g.t, time.Now().Before(deadline), "the pull request never became mergeable")
		if steady++; !strings.Contains(g.call(http.MethodGet, path, ""), `"mergeable":true`) {
			steady = 0
		}
	}
	g.call(http.MethodPost, path+"/merge", `{"Do": "squash"}`)
}

func (g giteaSite) close(number int) {
	g.call(http.MethodPatch, fmt.Sprintf("/pulls/%d", number), `{"state": "closed"}`)
}
