package sample

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// OperandTag is the tag that PushImage pushes.
const OperandTag = "operand"

// PushImage builds the operator and pushes it, unless the registry has it. It returns the repository, which is
// named after the binary, so that no node runs a stale one from its cache.
func PushImage(ctx context.Context, registry string) (string, error) {
	binary, err := build(ctx)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(binary)
	repository := fmt.Sprintf("%s/widget-operator-%x", registry, sum[:4])
	if _, err := crane.Head(repository+":"+OperandTag, crane.Insecure, crane.WithContext(ctx)); err == nil {
		return repository, nil
	}
	image, err := imageOf(binary)
	if err != nil {
		return "", err
	}
	return repository, crane.Push(image, repository+":"+OperandTag, crane.Insecure, crane.WithContext(ctx))
}

// Tag makes the pushed image available under another tag.
func Tag(ctx context.Context, repository, tag string) error {
	return crane.Tag(repository+":"+OperandTag, tag, crane.Insecure, crane.WithContext(ctx))
}

// build keeps the binary between calls, which spares the linker when nothing has changed.
func build(ctx context.Context) ([]byte, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(cache, "belay", "widget-operator")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	// Each package's tests build it, and none may read what another has half written.
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "belay/e2e/operator")
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if output, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the sample operator: %w\n%s", err, output)
	}
	return os.ReadFile(path)
}

func imageOf(binary []byte) (v1.Image, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	headerErr := archive.WriteHeader(&tar.Header{Name: "operator", Mode: 0o755, Size: int64(len(binary))})
	_, writeErr := archive.Write(binary)
	if err := errors.Join(headerErr, writeErr, archive.Close()); err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/operator"}, User: "65532"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
}
