package gitops

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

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

func (g giteaSite) body(number int) string {
	return gjson.Get(g.call(http.MethodGet, fmt.Sprintf("/pulls/%d", number), ""), "body").String()
}

// squash insists, since Gitea refuses while it checks for conflicts, which it does in the background after each push.
func (g giteaSite) squash(number int) {
	path := fmt.Sprintf("%s/pulls/%d/merge", g.repository, number)
	require.EventuallyWithT(g.t, func(t *assert.CollectT) {
		_, refusal := g.server.Try(g.t.Context(), http.MethodPost, path, `{"Do": "squash"}`)
		_, err := g.server.Try(g.t.Context(), http.MethodGet, path, "")
		assert.NoError(t, err, "merging: %v", refusal)
	}, 3*time.Minute, 500*time.Millisecond)
}

func (g giteaSite) close(number int) {
	g.call(http.MethodPatch, fmt.Sprintf("/pulls/%d", number), `{"state": "closed"}`)
}
