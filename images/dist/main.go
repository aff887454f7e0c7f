// Dist writes a release into a folder: an OCI layout for each step, the install YAML of each engine,
// a Tekton bundle, the belay command, an install script and checksums. Run it in the checkout's root, with kubectl on PATH.
package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"belay/images"
)

//go:embed install.sh
var installScript string

// contents are the release's files and folders. Nothing else in its folder is touched.
var contents = []string{
	"belay-argo.yaml", "belay-argo-triggers.yaml", "belay-tekton.yaml", "belay-tekton-triggers.yaml",
	"cli", "images", "install.sh", "release.env", "tekton-bundle",
}

type release struct {
	folder, registry, version string
	// binaries has a folder for each architecture, named as in linux-amd64.
	binaries []string
}

func main() {
	var r release
	flag.StringVar(&r.folder, "out", "dist", "the release's folder")
	flag.StringVar(&r.registry, "registry", images.PlaceholderRegistry, "where the YAML and the bundle say that the images are")
	flag.StringVar(&r.version, "version", "devel", "the images' tag")
	flag.Parse()
	r.registry, r.binaries = strings.TrimRight(strings.TrimSpace(r.registry), "/"), flag.Args()
	if err := r.write(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (r release) path(names ...string) string {
	return filepath.Join(r.folder, filepath.Join(names...))
}

func (r release) write(ctx context.Context) error {
	if len(r.binaries) == 0 || r.folder == "" || sameFolder(r.folder, ".") {
		return errors.New("name at least one folder of binaries, and a folder for the release other than the checkout")
	}
	for _, entry := range contents {
		if err := os.RemoveAll(r.path(entry)); err != nil {
			return err
		}
	}
	references, err := images.StoreAll(ctx, r.registry, false, r.storeImages)
	if err != nil {
		return err
	}
	for _, folder := range []string{"argo", "argo/triggers", "tekton/triggers"} {
		if _, err := r.writeManifests(ctx, folder, references); err != nil {
			return err
		}
	}
	manifests, err := r.writeManifests(ctx, "tekton", references)
	if err != nil {
		return err
	}
	if err := r.storeBundle(manifests); err != nil {
		return err
	}
	if err := r.copyCommands(); err != nil {
		return err
	}
	if err := os.WriteFile(r.path("install.sh"), []byte(installScript), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(r.path("release.env"), fmt.Appendf(nil, "version='%s'\nbuilt_for='%s'\n", r.version, r.registry), 0o644); err != nil {
		return err
	}
	return r.writeChecksums()
}

func sameFolder(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func (r release) writeManifests(ctx context.Context, folder string, references map[string]name.Digest) (string, error) {
	kustomize := exec.CommandContext(ctx, "kubectl", "kustomize", filepath.Join("pipelines", folder))
	kustomize.Stderr = os.Stderr
	rendered, err := kustomize.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", kustomize, err)
	}
	pinned, err := images.Pin(string(rendered), references)
	if err != nil {
		return "", err
	}
	return pinned, os.WriteFile(r.path("belay-"+strings.ReplaceAll(folder, "/", "-")+".yaml"), []byte(pinned), 0o644)
}

func (r release) copyCommands() error {
	for _, folder := range r.binaries {
		command, err := os.ReadFile(filepath.Join(folder, "belay"))
		if err != nil {
			return err
		}
		platform := r.path("cli", filepath.Base(folder))
		if err := errors.Join(os.MkdirAll(platform, 0o755), os.WriteFile(filepath.Join(platform, "belay"), command, 0o755)); err != nil {
			return err
		}
	}
	return nil
}

// writeChecksums writes them as sha256sum does.
func (r release) writeChecksums() error {
	var sums []byte
	folder := os.DirFS(r.folder)
	for _, root := range contents {
		err := fs.WalkDir(folder, root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(folder, path)
			sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), path)
			return err
		})
		if err != nil {
			return err
		}
	}
	return os.WriteFile(r.path("SHA256SUMS"), sums, 0o644)
}
