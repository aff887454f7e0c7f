package gitops

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/profile"
)

func TestGitHub(t *testing.T) {
	hub := &github{commits: []map[string]string{{}}, branches: map[string]int{"main": 0}}
	server := httptest.NewServer(hub)
	defer server.Close()
	lifeOfAPullRequest(t, hub, profile.GitOps{Repository: server.URL + "/platform/clusters"}, "right", losingReplies(t, hub)+"/api/v3")
}

func TestARepositoryAndABranchThatHaveMovedAreFollowed(t *testing.T) {
	hub := &github{commits: []map[string]string{{filePath: with(helmRelease, "1.0.0")}}, branches: map[string]int{"main": 0}}
	moved := strings.NewReplacer("/former/", "/platform/", "/branches/master", "/branches/main")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if address := moved.Replace(r.RequestURI); address != r.RequestURI {
			http.Redirect(w, r, address, http.StatusMovedPermanently)
			return
		}
		hub.ServeHTTP(w, r)
	}))
	defer server.Close()
	settings := profile.GitOps{Repository: server.URL + "/former/clusters", Branch: "master", File: filePath, Secret: "git"}
	proposal, err := Propose(t.Context(), settings, Login{Token: "right"}, Change{Operator: "widget", Version: "1.1.0"})
	require.NoError(t, err)
	assert.Equal(t, with(helmRelease, "1.1.0"), hub.read(proposal.Branch, filePath))
	require.Len(t, hub.pulls, 1)
	assert.Equal(t, "main", hub.pulls[0].Base.Ref)
}

func TestCommitsOnAWithdrawnPullRequestAreKept(t *testing.T) {
	hub := &github{commits: []map[string]string{{filePath: with(helmRelease, "1.0.0")}}, branches: map[string]int{"main": 0}}
	login, change := Login{Token: "right"}, Change{Operator: "widget", Version: "1.1.0"}
	server := httptest.NewServer(hub)
	defer server.Close()
	settings := profile.GitOps{Repository: server.URL + "/platform/clusters", File: filePath, Secret: "git"}
	first, err := Propose(t.Context(), settings, login, change)
	require.NoError(t, err)
	hub.write(first.Branch, "own.yaml", "by a person")
	_, err = Withdraw(t.Context(), settings, login, "widget", func(context.Context, string) (string, error) { return "it was undone", nil })
	require.NoError(t, err)

	second, err := Propose(t.Context(), settings, login, change)
	require.NoError(t, err)
	assert.Equal(t, first.Number+1, second.Number)
	kept := first.Branch + "-withdrawn-1"
	assert.Equal(t, "by a person", hub.read(kept, "own.yaml"))
	assert.Contains(t, hub.body(first.Number), kept)
}

// github answers as GitHub's REST API is documented to, for one repository. A commit's ID is its index.
type github struct {
	mutex    sync.Mutex
	commits  []map[string]string
	branches map[string]int
	pulls    []*githubPull
}

type githubPull struct {
	Number   int     `json:"number"`
	State    string  `json:"state"`
	Title    string  `json:"title"`
	Body     string  `json:"body"`
	URL      string  `json:"html_url"`
	MergedAt *string `json:"merged_at"`
	Head     side    `json:"head"`
	Base     side    `json:"base"`
}

type side struct {
	Ref string `json:"ref"`
	SHA string `json:"sha"`
}

type githubRequest struct {
	Ref, SHA, Branch, Message, Title, Body, Head, Base, State string
	Content                                                   []byte
}

func (g *github) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	var body githubRequest
	_ = json.NewDecoder(r.Body).Decode(&body)
	status, reply := http.StatusNotFound, ""
	path, known := strings.CutPrefix(r.URL.Path, "/api/v3/repos/platform/clusters")
	switch {
	case r.Header.Get("Authorization") != "Bearer right":
		status = http.StatusUnauthorized
	case utf8.RuneCountInString(body.Body) > 65536:
		status = http.StatusUnprocessableEntity
	case known:
		area, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
		status, reply = g.answer(r, r.Method+" "+area, rest, body)
	}
	w.WriteHeader(status)
	_, _ = fmt.Fprint(w, reply)
}

func blobOf(content string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(content))) }

func (g *github) answer(r *http.Request, route, rest string, body githubRequest) (int, string) {
	switch route {
	case "GET ":
		return http.StatusOK, `{"full_name": "platform/clusters", "default_branch": "main"}`
	case "GET branches":
		if commit, found := g.branches[rest]; found {
			return http.StatusOK, fmt.Sprintf(`{"name": %q, "commit": {"sha": "%d"}}`, rest, commit)
		}
	case "POST git":
		name, whole := strings.CutPrefix(body.Ref, "refs/heads/")
		if _, exists := g.branches[name]; exists || !whole || rest != "refs" {
			return http.StatusUnprocessableEntity, ""
		}
		g.branches[name] = g.resolve(body.SHA)
		return http.StatusCreated, "{}"
	case "DELETE git":
		delete(g.branches, strings.TrimPrefix(rest, "refs/heads/"))
		return http.StatusNoContent, ""
	case "GET contents":
		if content, found := g.commits[g.resolve(r.FormValue("ref"))][rest]; found {
			wrapped := regexp.MustCompile(".{1,60}").ReplaceAllString(base64.StdEncoding.EncodeToString([]byte(content)), "$0\n")
			return http.StatusOK, fmt.Sprintf(`{"type": "file", "encoding": "base64", "size": %d, "sha": %q, "content": %q}`, len(content), blobOf(content), wrapped)
		}
	case "PUT contents":
		if old, exists := g.commits[g.branches[body.Branch]][rest]; exists && body.SHA != blobOf(old) || body.Message == "" {
			return http.StatusConflict, ""
		}
		g.commit(body.Branch, rest, string(body.Content))
		return http.StatusOK, "{}"
	case "GET pulls":
		list, _ := json.Marshal(g.matching(r.FormValue("state"), r.FormValue("head")))
		return http.StatusOK, string(list)
	case "POST pulls":
		if len(g.matching("open", "platform:"+body.Head)) > 0 || g.branches[body.Head] == g.branches[body.Base] {
			return http.StatusUnprocessableEntity, ""
		}
		number := len(g.pulls) + 1
		g.pulls = append(g.pulls, &githubPull{Number: number, State: "open", Title: body.Title, Body: body.Body,
			URL: fmt.Sprint("https://example.test/pull/", number), Head: side{Ref: body.Head}, Base: side{Ref: body.Base}})
		return http.StatusCreated, "{}"
	case "PATCH pulls":
		number, _ := strconv.Atoi(rest)
		edited := g.pulls[number-1]
		edited.Title, edited.Body, edited.State = cmp.Or(body.Title, edited.Title), body.Body, cmp.Or(body.State, edited.State)
		edited.Head.SHA = strconv.Itoa(g.branches[edited.Head.Ref])
		return http.StatusOK, "{}"
	}
	return http.StatusNotFound, ""
}

func (g *github) resolve(ref string) int {
	if commit, err := strconv.Atoi(ref); err == nil {
		return commit
	}
	return g.branches[ref]
}

func (g *github) commit(branch, path, content string) {
	files := maps.Clone(g.commits[g.branches[branch]])
	files[path] = content
	g.branches[branch], g.commits = len(g.commits), append(g.commits, files)
}

func (g *github) matching(state, head string) []*githubPull {
	matching := []*githubPull{}
	for _, each := range g.pulls {
		if each.State == state && (head == "" || head == "platform:"+each.Head.Ref) {
			matching = append(matching, each)
		}
	}
	return matching
}

func (g *github) read(branch, path string) string {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.commits[g.branches[branch]][path]
}

func (g *github) write(branch, path, content string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.commit(branch, path, content)
}

func (g *github) bodies() []string {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	var bodies []string
	for _, each := range g.matching("open", "") {
		bodies = append(bodies, each.Body)
	}
	return bodies
}

func (g *github) body(number int) string {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.pulls[number-1].Body
}

func (g *github) squash(number int) {
	g.close(number)
	g.mutex.Lock()
	defer g.mutex.Unlock()
	merged := g.pulls[number-1]
	merged.MergedAt = new("2026-01-02T03:04:05Z")
	g.commit("main", filePath, g.commits[g.branches[merged.Head.Ref]][filePath])
}

func (g *github) close(number int) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	closed := g.pulls[number-1]
	closed.State, closed.Head.SHA = "closed", strconv.Itoa(g.branches[closed.Head.Ref])
}
