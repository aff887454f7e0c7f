// Package testgitea runs a real Gitea on loopback. For tests it is a Git server, a pull request host and a registry.
package testgitea

import (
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
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().(*net.TCPAddr)
	require.NoError(t, listener.Close())

	gitea := install(t, fmt.Sprintf(configuration, address.Port))
	run := func(arguments ...string) string {
		output, err := gitea(arguments...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	run("migrate")
	run("admin", "user", "create", "--username", User, "--password", Password, "--email", "platform@example.test", "--must-change-password=false")
	token := strings.Fields(run("admin", "user", "generate-access-token", "--username", User, "--scopes", "all", "--raw"))

	server := gitea("web")
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	s := Server{Host: address.String(), URL: "http://" + address.String(), Token: token[len(token)-1]}
	s.client, err = web.New(web.Options{Logins: map[string]string{s.URL: "Bearer " + s.Token}})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := s.client.Send(t.Context(), web.Request{URL: s.URL + "/api/v1/version", Limit: 1 << 20})
		return err == nil
	}, 3*time.Minute, 200*time.Millisecond)
	return s
}

// install makes Gitea a home, with a copy of its program. Gitea does not run as root, so under root that home is nobody's.
func install(t *testing.T, settings string) func(arguments ...string) *exec.Cmd {
	home, err := os.MkdirTemp("", "belay-gitea-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	program, file := filepath.Join(home, "gitea"), filepath.Join(home, "app.ini")
	require.NoError(t, exec.Command("cp", testcluster.Tool(t, "gitea"), program).Run())
	require.NoError(t, os.WriteFile(file, []byte(settings), 0o600))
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
	}
}

// Call sends JSON to a path under /api/v1, and returns the reply.
func (s Server) Call(t *testing.T, method, path, body string) string {
	t.Helper()
	reply, err := s.client.Send(t.Context(), web.Request{Method: method, URL: s.URL + "/api/v1" + path, JSON: []byte(body), Limit: 32 << 20})
	require.NoError(t, err)
	return string(reply.Body)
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
