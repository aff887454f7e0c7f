// Package testgitea runs a real Gitea on loopback. For tests it is a Git server, a pull request host and a registry.
package testgitea

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"belay/internal/testcluster"
	"belay/internal/web"
)

// The one account.
const (
	User     = "platform"
	Password = "planted-password"
)

// Server is a running Gitea.
type Server struct {
	// Host is 127.0.0.1:port, and URL is the same after http://.
	Host, URL string
	// Token may do all that User may.
	Token  string
	client web.Client
}

const configuration = `[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = http://127.0.0.1:%[1]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Error
`

// Start runs a Gitea until the test ends.
func Start(t *testing.T) Server {
	t.Helper()
	gitea, configure := install(t)
	run := func(arguments ...string) string {
		output, err := gitea(arguments...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	run("migrate")
	run("admin", "user", "create", "--username", User, "--password", Password, "--email", "platform@example.test", "--must-change-password=false")
	token := strings.Fields(run("admin", "user", "generate-access-token", "--username", User, "--scopes", "all", "--raw"))

	// Another process can take a port between its choice and Gitea's start.
	const attempts = 5
	for range attempts {
		s := Server{Host: configure(), Token: token[len(token)-1]}
		s.URL = "http://" + s.Host
		var err error
		s.client, err = web.New(web.Options{Logins: map[string]string{s.URL: "Bearer " + s.Token}})
		require.NoError(t, err)
		if s.serve(t, gitea("web")) {
			return s
		}
	}
	require.FailNow(t, "Gitea ends as soon as it starts")
	return Server{}
}

// serve reports whether the process came to answer, or ended first.
func (s Server) serve(t *testing.T, process *exec.Cmd) bool {
	require.NoError(t, process.Start())
	running, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		_ = process.Wait()
	}()
	t.Cleanup(func() {
		_ = process.Process.Kill()
		<-running.Done()
	})
	require.Eventually(t, func() bool {
		user, _ := s.Try(running, http.MethodGet, "/user", "")
		return strings.Contains(user, User) || running.Err() != nil
	}, 3*time.Minute, 200*time.Millisecond)
	return running.Err() == nil
}

// install makes Gitea a home, with a copy of its program. Gitea does not run as root, so under root that home is nobody's.
// Each call of configure moves it to a port that is free at that moment.
func install(t *testing.T) (gitea func(arguments ...string) *exec.Cmd, configure func() (host string)) {
	home, err := os.MkdirTemp("", "belay-gitea-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	program, file := filepath.Join(home, "gitea"), filepath.Join(home, "app.ini")
	require.NoError(t, exec.Command("cp", testcluster.Tool(t, "gitea"), program).Run())
	configure = func() string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, configuration, listener.Addr().(*net.TCPAddr).Port), 0o600))
		return listener.Addr().String()
	}
	configure()
	attributes := &syscall.SysProcAttr{}
	if os.Geteuid() == 0 {
		const nobody = 65534
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		require.NoError(t, os.Chown(home, nobody, nobody))
		require.NoError(t, os.Chown(file, nobody, nobody))
	}
	return func(arguments ...string) *exec.Cmd {
		command := exec.Command(program, append([]string{"--config", file, "--work-path", home}, arguments...)...)
		command.Dir, command.SysProcAttr = home, attributes
		command.Env = []string{"HOME=" + home, "USER=gitea", "PATH=/usr/local/bin:/usr/bin:/bin"}
		return command
	}, configure
}

// Try sends JSON to a path under /api/v1, and returns the reply.
func (s Server) Try(ctx context.Context, method, path, body string) (string, error) {
	reply, err := s.client.Send(ctx, web.Request{Method: method, URL: s.URL + "/api/v1" + path, JSON: []byte(body), Limit: 32 << 20})
	return string(reply.Body), err
}

// Call is Try for a request that must succeed.
func (s Server) Call(t *testing.T, method, path, body string) string {
	t.Helper()
	reply, err := s.Try(t.Context(), method, path, body)
	require.NoError(t, err)
	return reply
}

// Repository makes a private repository with the branch main, and returns its path in the API.
func (s Server) Repository(t *testing.T, name string) string {
	t.Helper()
	s.Call(t, http.MethodPost, "/user/repos", fmt.Sprintf(`{"name": %q, "private": true, "auto_init": true, "default_branch": "main"}`, name))
	return "/repos/" + User + "/" + name
}

// Commit writes files to a branch.
func (s Server) Commit(t *testing.T, repository, branch string, files map[string]string) {
	t.Helper()
	type upload struct {
		Operation string `json:"operation"`
		Path      string `json:"path"`
		Content   []byte `json:"content"`
	}
	var uploads []upload
	for path, content := range files {
		uploads = append(uploads, upload{"upload", path, []byte(content)})
	}
	list, err := json.Marshal(uploads)
	require.NoError(t, err)
	s.Call(t, http.MethodPost, repository+"/contents", fmt.Sprintf(`{"branch": %q, "files": %s}`, branch, list))
}
