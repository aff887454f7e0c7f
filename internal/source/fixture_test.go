package source

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"belay/internal/profile"
	"belay/internal/testcluster"
)

// TestMain keeps the developer's own logins out of the tests.
func TestMain(m *testing.M) {
	for _, variable := range []string{"DOCKER_CONFIG", "HELM_REGISTRY_CONFIG", "HELM_REPOSITORY_CONFIG"} {
		if err := os.Setenv(variable, filepath.Join(os.TempDir(), "belay-no-logins", variable)); err != nil {
			panic(err)
		}
	}
	m.Run()
}

type secret = map[string]string

// open reads a profile. Every Secret that it names holds the given data.
func open(t *testing.T, data secret, format string, arguments ...any) Source {
	t.Helper()
	s, err := tryOpen(t, data, fmt.Sprintf(format, arguments...))
	require.NoError(t, err)
	return s
}

func tryOpen(t *testing.T, data secret, text string) (Source, error) {
	t.Helper()
	p, err := profile.Parse([]byte(text))
	require.NoError(t, err)
	return Open(t.Context(), p, func(context.Context, string) (map[string][]byte, error) {
		converted := map[string][]byte{}
		for key, value := range data {
			converted[key] = []byte(value)
		}
		return converted, nil
	})
}

// newest fetches the last version that a source lists.
func newest(t *testing.T, s Source) Artifact {
	t.Helper()
	artifact, err := tryNewest(t, s)
	require.NoError(t, err)
	return artifact
}

func tryNewest(t *testing.T, s Source) (Artifact, error) {
	versions, err := s.Versions(t.Context())
	if err != nil {
		return Artifact{}, err
	}
	require.NotEmpty(t, versions)
	return s.Fetch(t.Context(), versions[len(versions)-1])
}

func listed(t *testing.T, s Source) string {
	t.Helper()
	versions, err := s.Versions(t.Context())
	require.NoError(t, err)
	return tagsOf(versions)
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	return root
}

func chartYAML(version string) string {
	return fmt.Sprintf("apiVersion: v2\nname: widget\nversion: %s\nappVersion: 7.%[1]s\nannotations:\n  artifacthub.io/changes: '- changed in %[1]s'\n", version)
}

// packaged has Helm package the versions into one folder.
func packaged(t *testing.T, versions ...string) string {
	t.Helper()
	out := t.TempDir()
	arguments := []string{"package", "-d", out}
	for _, version := range versions {
		arguments = append(arguments, folder(t, map[string]string{"Chart.yaml": chartYAML(version)}))
	}
	helm(t, arguments...)
	return out
}

func helm(t *testing.T, arguments ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), testcluster.Tool(t, "helm3"), arguments...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// serveTLS also returns the server's CA.
func serveTLS(t *testing.T, handler http.HandlerFunc) (*httptest.Server, string) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func files(root string) http.HandlerFunc { return http.FileServer(http.Dir(root)).ServeHTTP }

func hostOf(server *httptest.Server) string { return server.Listener.Addr().String() }

func configMap(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n", name)
}
