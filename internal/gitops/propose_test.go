package gitops

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/profile"
)

const filePath = "clusters/prod #1/widget.yaml"

// site is a provider, as the people who use it see it.
type site interface {
	read(branch, path string) string
	write(branch, path, content string)
	// bodies returns those of the open pull requests.
	bodies() []string
	body(number int) string
	squash(number int)
	close(number int)
}

// losingReplies carries out each write, and hangs up in place of the answer.
func losingReplies(t *testing.T, provider http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			provider.ServeHTTP(w, r)
			return
		}
		provider.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// lifeOfAPullRequest is one story for both providers. lossyAPI is the same provider behind losingReplies.
func lifeOfAPullRequest(t *testing.T, people site, settings profile.GitOps, token, lossyAPI string) {
	settings.File, settings.Secret = filePath, "git"
	lossy := settings
	lossy.API = lossyAPI
	people.write("main", filePath, with(helmRelease, "1.0.0"))
	propose := func(settings profile.GitOps, change Change) Proposal {
		t.Helper()
		change.Operator = "widget"
		proposal, err := Propose(t.Context(), settings, Login{Token: token}, change)
		require.NoError(t, err)
		return proposal
	}

	first := propose(settings, Change{Version: "1.1.0", Body: "evidence"})
	require.Equal(t, Open, first.State)
	assert.NotEmpty(t, first.URL)
	assert.Equal(t, with(helmRelease, "1.1.0"), people.read(first.Branch, filePath))
	assert.Equal(t, with(helmRelease, "1.0.0"), people.read("main", filePath))
	assert.Equal(t, first, propose(settings, Change{Version: "1.1.0", Body: "evidence"}))

	t.Log("A newer version updates it, and keeps what a person added.")
	people.write(first.Branch, filePath, with(helmRelease, "1.1.0")+"# reviewed\n")
	assert.Equal(t, first, propose(lossy, Change{Version: "1.1.1", Body: "newer\r\n" + strings.Repeat("é", 70_000)}))
	assert.Equal(t, with(helmRelease, "1.1.1")+"# reviewed\n", people.read(first.Branch, filePath))
	require.Len(t, people.bodies(), 1)
	assert.True(t, strings.HasPrefix(people.bodies()[0], "newer"))

	t.Log("Once it is merged, the next one starts from the base as it is then.")
	people.squash(first.Number)
	assert.Equal(t, Proposal{State: Current}, propose(settings, Change{Version: "v1.1.1"}))
	people.write("main", filePath, with(helmRelease, "1.1.1")+"# later\n")
	second := propose(lossy, Change{Version: "1.2.0"})
	assert.Equal(t, first.Number+1, second.Number)
	assert.Equal(t, with(helmRelease, "1.2.0")+"# later\n", people.read(second.Branch, filePath))

	t.Log("A closed one stays closed until there is a newer version.")
	people.close(second.Number)
	assert.Equal(t, Proposal{State: Declined, URL: second.URL, Number: second.Number}, propose(settings, Change{Version: "1.2.0"}))
	assert.Empty(t, people.bodies())
	assert.Equal(t, second.Number+1, propose(settings, Change{Version: "1.2.1"}).Number)

	t.Log("One whose version is undone is closed with the reason, and may be proposed again.")
	withdraw := func(settings profile.GitOps, undone string) string {
		t.Helper()
		closed, err := Withdraw(t.Context(), settings, Login{Token: token}, "widget", func(_ context.Context, version string) (string, error) {
			return map[string]string{undone: "it was undone"}[version], nil
		})
		require.NoError(t, err)
		return closed
	}
	third := propose(settings, Change{Version: "v1.2.1", Body: "    <!-- belay proposes 1.2.0 -->"})
	assert.Empty(t, withdraw(settings, "1.2.0"))
	assert.Len(t, people.bodies(), 1)
	assert.Equal(t, third.URL, withdraw(lossy, "1.2.1"))
	assert.Empty(t, people.bodies())
	assert.Contains(t, people.body(third.Number), "\n\n    it was undone\n\n")
	assert.Empty(t, withdraw(settings, "1.2.1"))
	assert.Equal(t, third.Number+1, propose(settings, Change{Version: "1.2.1"}).Number)

	t.Log("A document has a pull request of its own.")
	document := settings
	document.File = "proposals/widget.md"
	proposed := propose(document, Change{Document: []byte("# Proposal\n")})
	assert.Equal(t, "# Proposal\n", people.read(proposed.Branch, document.File))
	assert.Len(t, people.bodies(), 2)

	for want, spoil := range map[string]func(*profile.GitOps, *Login, *Change){
		"1.1.1 already, which is newer": func(_ *profile.GitOps, _ *Login, c *Change) { c.Version = "1.0.5" },
		"no such file":                  func(s *profile.GitOps, _ *Login, _ *Change) { s.File = "missing.yaml" },
		"no branch release/1":           func(s *profile.GitOps, _ *Login, _ *Change) { s.Branch = "release/1" },
		"does not exist": func(s *profile.GitOps, _ *Login, _ *Change) {
			s.Repository = strings.Replace(s.Repository, "clusters", "other", 1)
		},
		"login is missing": func(_ *profile.GitOps, l *Login, _ *Change) { l.Token = "planted" },
	} {
		settings, login, change := settings, Login{Token: token}, Change{Operator: "widget", Version: "2.0.0"}
		spoil(&settings, &login, &change)
		_, err := Propose(t.Context(), settings, login, change)
		require.ErrorIs(t, err, fault.ErrBadInput, want)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), login.Token)
	}
	assert.Len(t, people.bodies(), 2)
}

func TestTheAPIFollowsFromTheRepository(t *testing.T) {
	for want, settings := range map[string]profile.GitOps{
		"https://api.github.com/repos/a/b":          {Repository: "https://github.com/a/b.git"},
		"https://example.test/api/v3/repos/a/b":     {Repository: "https://me:planted@example.test/a/b/"},
		"https://example.test/git/api/v1/repos/a/b": {Repository: "https://example.test/git/a/b", Provider: "gitea"},
		"https://api.example.test/repos/a/b":        {Repository: "https://example.test/a/b", API: "https://api.example.test/"},
	} {
		settings.File, settings.Secret = filePath, "git"
		host, err := newProvider(settings, Login{Token: "token"})
		require.NoError(t, err)
		assert.Equal(t, want, host.address())
	}
}
