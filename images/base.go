package images

import (
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const timeZones = "/etc/zoneinfo.zip"

// baseLayer is shared by all images. Its contents come from go.mod and the Go toolchain, never from the machine that builds.
func baseLayer() (v1.Layer, error) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("finding Go's time zones: %w", err)
	}
	zones, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(goroot)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		return nil, err
	}
	return Layer(
		File{Path: "/bin/", Mode: 0o755},
		File{Path: "/etc/", Mode: 0o755},
		File{Path: "/etc/passwd", Mode: 0o644, Content: fmt.Appendf(nil, "belay:x:%[1]d:%[1]d::/tmp:\n", User)},
		File{Path: "/etc/ssl/", Mode: 0o755},
		File{Path: "/etc/ssl/certs/", Mode: 0o755},
		File{Path: "/etc/ssl/certs/ca-certificates.crt", Mode: 0o644, Content: certificateRoots()},
		File{Path: timeZones, Mode: 0o644, Content: zones},
		File{Path: "/tmp/", Mode: 0o1777},
	)
}

// certificateRoots are Mozilla's, less those that it trusts only under conditions, which PEM cannot express.
func certificateRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
