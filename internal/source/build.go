package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"belay/internal/fault"
	"belay/internal/web"
)

// builder turns locations into one YAML stream, for one version.
type builder struct {
	access  access
	version Version
	// scratch holds downloads and checkouts until the build ends.
	scratch   string
	checkouts map[location]string
	// label is the version that the first location with any is labelled with.
	label string
}

// build returns the stream, and the version that its objects are labelled with.
func (m manifests) build(ctx context.Context, version Version) (stream []byte, label string, err error) {
	scratch, err := os.MkdirTemp("", "belay-manifests-")
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	b := &builder{access: m.access, version: version, scratch: scratch, checkouts: map[location]string{}}
	for _, address := range m.locations {
		part, err := b.objects(ctx, fillIn(address, version))
		if err == nil {
			stream, err = appendDocuments(stream, part)
		}
		if err != nil {
			return nil, "", err
		}
	}
	if len(m.overlay) > 0 {
		stream, err = b.overlay(ctx, stream, m.overlay)
	}
	return stream, b.label, err
}

// objects reads one location, and checks what it holds.
func (b *builder) objects(ctx context.Context, address string) ([]byte, error) {
	stream, err := b.read(ctx, address)
	if err != nil {
		return nil, err
	}
	label, err := inspect(stream)
	if err != nil {
		return nil, fault.BadInput("manifests %s: %w", web.Redact(address), err)
	}
	b.label = cmp.Or(b.label, label)
	return stream, nil
}

func (b *builder) read(ctx context.Context, address string) ([]byte, error) {
	at, err := parseLocation(address)
	if err != nil {
		return nil, err
	}
	if at.url != "" {
		reply, err := b.access.web.Get(ctx, web.Request{URL: at.url, Limit: maxManifests})
		return reply.Body, err
	}
	name, err := b.onDisk(ctx, at)
	if err != nil {
		return nil, err
	}
	return b.readPath(ctx, name)
}

// onDisk returns the path of a local or Git location, which it checks out once.
func (b *builder) onDisk(ctx context.Context, at location) (string, error) {
	if at.git == "" {
		return at.path, nil
	}
	commit := location{git: at.git, ref: at.ref}
	if b.checkouts[commit] == "" {
		folder, err := checkOut(ctx, b.access.git, commit, b.scratch)
		if err != nil {
			return "", err
		}
		b.checkouts[commit] = folder
	}
	name := filepath.Join(b.checkouts[commit], at.path)
	if _, err := os.Stat(name); err != nil {
		return "", fault.BadInput("%s has no %s at %s", at.git, at.path, at.ref)
	}
	return name, nil
}

// readPath reads a file, builds a kustomization, or gathers the manifests and kustomizations under a folder.
func (b *builder) readPath(ctx context.Context, name string) ([]byte, error) {
	if isKustomization(name) {
		name = filepath.Dir(name)
	}
	if kustomizationIn(name) != "" {
		return b.kustomize(ctx, name)
	}
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		data, err := readFile(name, maxManifests)
		if err != nil {
			return nil, fault.BadInput("manifests: %w", err)
		}
		return data, nil
	}
	var stream []byte
	err := walk(name, "", func(entry string, isFolder bool) (bool, error) {
		full := filepath.Join(name, entry)
		switch {
		case strings.HasPrefix(path.Base(entry), "."), !isFolder && !isManifestFile(entry):
			return false, nil
		case isFolder && kustomizationIn(full) == "":
			return true, nil
		}
		part, err := b.readPath(ctx, full)
		if err == nil {
			stream, err = appendDocuments(stream, part)
		}
		return false, err
	})
	return stream, err
}

func appendDocuments(stream, part []byte) ([]byte, error) {
	if len(stream)+len(part) > maxManifests {
		return nil, fault.BadInput("the manifests are larger than the limit of %d MiB", maxManifests>>20)
	}
	if len(stream) > 0 {
		stream = append(stream, "\n---\n"...)
	}
	return append(stream, bytes.TrimPrefix(part, []byte(byteOrderMark))...), nil
}

// inspect checks that a stream holds Kubernetes objects alone, and returns their commonest version label.
// An empty one is refused, since applying it would prune the whole operator.
func inspect(stream []byte) (label string, err error) {
	labelled := map[string]int{}
	decoder := yaml.NewDecoder(bytes.NewReader(stream))
	for count := 0; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && count == 0:
			return "", errors.New("there are no objects")
		case errors.Is(err, io.EOF):
			return label, nil
		case err != nil:
			return "", fmt.Errorf("it is not valid YAML: %w", err)
		case document.Content[0].ShortTag() == "!!null":
			continue
		}
		count++
		var object struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
			Metadata   struct{ Labels map[string]string }
		}
		_ = document.Decode(&object) // What else is wrong with an object is for the API server to say.
		if object.APIVersion == "" || object.Kind == "" {
			return "", fmt.Errorf("document %d has no apiVersion and kind, so it is no Kubernetes object; a URL must be that of the raw file", count)
		}
		if version := object.Metadata.Labels["app.kubernetes.io/version"]; parse(version) != nil {
			if labelled[version]++; labelled[version] > labelled[label] {
				label = version
			}
		}
	}
}
