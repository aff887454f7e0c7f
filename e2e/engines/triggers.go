package engines

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// UseTriggers installs Tekton Triggers if it is lacking, and keeps other tests from replacing it until this one ends.
func UseTriggers(t testing.TB) {
	t.Helper()
	lockTriggers(t)
	sandbox(t, "install", "triggers")
}

// lockTriggers makes tests take turns, in any package, since a cluster has room for one copy of Triggers.
func lockTriggers(t testing.TB) {
	t.Helper()
	lock, err := os.Open(os.Getenv("KUBECONFIG"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
}

// sandbox runs hack/sandbox.sh, and returns its standard output.
func sandbox(t testing.TB, args ...string) string {
	t.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), filepath.Join(thisFile, "..", "..", "..", "hack", "sandbox.sh"), args...)
	cmd.Stderr = &log
	output, err := cmd.Output()
	require.NoError(t, err, "sandbox.sh %s: %s", strings.Join(args, " "), &log)
	return string(output)
}
