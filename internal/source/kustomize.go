package source

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"belay/internal/fault"
)

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(name))
}

// kustomizationIn returns the path of a folder's kustomization, or nothing.
func kustomizationIn(folder string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			return filepath.Join(folder, name)
		}
	}
	return ""
}

// kustomize builds a folder, with plugins and Helm charts turned off.
func (b *builder) kustomize(ctx context.Context, folder string) ([]byte, error) {
	// Kustomize takes a file that it cannot read for one that is missing, so the cause is kept here.
	var cause error
	files := rewriting{FileSystem: filesys.MakeFsOnDisk(), rewrite: func(name string, data []byte) ([]byte, error) {
		data, err := b.localize(ctx, filepath.Dir(name), data)
		if cause == nil {
			cause = err
		}
		return data, err
	}}
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, folder)
	switch {
	case cause != nil:
		return nil, cause
	case err != nil:
		return nil, fault.BadInput("the kustomization does not build: %s", strings.ReplaceAll(err.Error(), b.scratch+"/", ""))
	}
	if objects.Size() == 0 {
		return nil, fault.BadInput("the kustomization builds no objects")
	}
	return objects.AsYaml()
}

// rewriting changes each kustomization as it is read.
type rewriting struct {
	filesys.FileSystem
	rewrite func(name string, data []byte) ([]byte, error)
}

func (r rewriting) ReadFile(name string) ([]byte, error) {
	data, err := r.FileSystem.ReadFile(name)
	if err != nil || !isKustomization(name) {
		return data, err
	}
	return r.rewrite(name, data)
}

// localize fills in a kustomization's version, and fetches its remote bases. Kustomize would run git for those, which
// the images lack, and would know nothing of the profile's login and CA.
func (b *builder) localize(ctx context.Context, folder string, data []byte) ([]byte, error) {
	if isTemplate(string(data)) && b.version.Tag == "" {
		return nil, fault.BadInput("a kustomization has {version} in it: name an exact version, or put {version} in manifests too")
	}
	var kustomization map[string]any
	if err := yaml.Unmarshal([]byte(fillIn(string(data), b.version)), &kustomization); err != nil {
		return nil, fault.BadInput("the kustomization in %s is not valid YAML: %w", strings.TrimPrefix(folder, b.scratch+"/"), err)
	}
	for _, field := range []string{"resources", "bases", "components"} {
		entries, _ := kustomization[field].([]any)
		for i, entry := range entries {
			address, _ := entry.(string)
			if address = withScheme(address); !strings.Contains(address, "://") {
				continue
			}
			base, err := b.base(ctx, address)
			if err == nil {
				base, err = filepath.EvalSymlinks(base)
			}
			if err == nil {
				entries[i], err = filepath.Rel(folder, base)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return yaml.Marshal(kustomization)
}

// base returns a folder with a kustomization that stands for a remote address.
func (b *builder) base(ctx context.Context, address string) (string, error) {
	at, err := parseLocation(address)
	if err != nil {
		return "", err
	}
	if at.git != "" {
		if folder, err := b.onDisk(ctx, at); err != nil || kustomizationIn(folder) != "" {
			return folder, err
		}
	}
	stream, err := b.objects(ctx, address)
	if err != nil {
		return "", err
	}
	return b.wrap(stream, nil)
}

func (b *builder) overlay(ctx context.Context, stream []byte, kustomization map[string]any) ([]byte, error) {
	folder, err := b.wrap(stream, kustomization)
	if err != nil {
		return nil, err
	}
	return b.kustomize(ctx, folder)
}

// wrap writes a folder whose kustomization has the stream as its first resource.
func (b *builder) wrap(stream []byte, fields map[string]any) (string, error) {
	folder, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return "", err
	}
	kustomization := map[string]any{}
	maps.Copy(kustomization, fields)
	others, _ := fields["resources"].([]any)
	kustomization["resources"] = append([]any{"manifests.yaml"}, others...)
	text, err := json.Marshal(kustomization)
	return folder, errors.Join(err,
		os.WriteFile(filepath.Join(folder, "manifests.yaml"), stream, 0o600),
		os.WriteFile(filepath.Join(folder, "kustomization.yaml"), text, 0o600))
}
