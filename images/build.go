package images

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Empty is an OCI image with no layers.
func Empty() v1.Image {
	return mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
}

// Build makes the image of the step's binary in that folder, for the architecture that it was compiled for.
func Build(folder, step, version string) (v1.Image, error) {
	path := filepath.Join(folder, step)
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	architecture, err := architectureOf(binary)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	base, err := baseLayer()
	if err != nil {
		return nil, err
	}
	program, err := Layer(File{Path: Command(step), Mode: 0o755, Content: binary})
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(Empty(), &v1.ConfigFile{
		OS:           "linux",
		Architecture: architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{Command(step)},
			User:       fmt.Sprintf("%[1]d:%[1]d", User),
			Env:        []string{"PATH=/bin", "HOME=/tmp", "ZONEINFO=" + timeZones},
			Labels:     map[string]string{"org.opencontainers.image.title": "belay " + step, "org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, base, program)
}

// architectureOf refuses a binary that could not start in an image without libraries.
func architectureOf(binary []byte) (string, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return "", err
	}
	built := map[string]string{}
	for _, setting := range info.Settings {
		built[setting.Key] = setting.Value
	}
	if built["GOOS"] != "linux" || built["CGO_ENABLED"] != "0" {
		return "", fmt.Errorf("an image needs GOOS=linux CGO_ENABLED=0, and this was built with GOOS=%s CGO_ENABLED=%s", built["GOOS"], built["CGO_ENABLED"])
	}
	return built["GOARCH"], nil
}
