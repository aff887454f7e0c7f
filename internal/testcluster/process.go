package testcluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// Both scripts block on a pipe that only this process can write to. It closes however this process
// ends, so a test that panics or is killed leaves nothing behind.
const (
	serveUntilOrphaned = `(read _ <&3; kill -9 $$) & exec "$@"`
	removeWhenOrphaned = `trap '' INT TERM; read _ <&3; rm -rf "$1" || { sleep 1; rm -rf "$1"; }`
)

// process is a child that ends with its parent.
type process struct {
	lifeline *os.File
	exited   chan struct{}
}

func spawn(log *os.File, script string, args ...string) (*process, error) {
	childEnd, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.ExtraFiles = []*os.File{childEnd}
	if log != nil {
		cmd.Stdout, cmd.Stderr = log, log
	}
	if err := errors.Join(cmd.Start(), childEnd.Close()); err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	p := &process{lifeline: lifeline, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Being killed is how a server normally ends here.
		close(p.exited)
	}()
	return p, nil
}

func (p *process) stop() {
	_ = p.lifeline.Close()
	<-p.exited
}

// Tools installs the named programs of hack/tools.sh where they are lacking, and returns the folder that holds them.
// It must be called from inside the checkout, as tests are.
func Tools(ctx context.Context, names ...string) (string, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout: %w", err)
	}
	script := filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), "hack", "tools.sh")
	cmd := exec.CommandContext(ctx, script, names...)
	var complaint strings.Builder
	cmd.Stderr = &complaint
	dir, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("installing %s: %w: %s", strings.Join(names, ", "), err, strings.TrimSpace(complaint.String()))
	}
	return strings.TrimSpace(string(dir)), nil
}

// FreePorts returns distinct ports of loopback. They lie below the range from which the system hands ports out,
// so that no other test is given one before its server has started, or while that restarts.
func FreePorts(n int) ([]string, error) {
	const lowest, span, tries = 20000, 10000, 100
	var ports []string
	var refusal error
	for try := 0; try < tries && len(ports) < n; try++ {
		port := strconv.Itoa(lowest + rand.IntN(span))
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			refusal = err
			continue
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, port)
	}
	if len(ports) < n {
		return nil, fmt.Errorf("finding %d free ports: %w", n, refusal)
	}
	return ports, nil
}
