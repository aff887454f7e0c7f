// Package images builds the steps' container images from their binaries, with no daemon and no base image.
package images

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// PlaceholderRegistry is where the committed YAML says that the images are. Installing replaces it.
const PlaceholderRegistry = "registry.example/belay"

// User is the numeric user and group that steps run as.
const User = 65532

// Placeholder is the reference that stands for a step's image until Pin replaces it.
func Placeholder(step string) string { return PlaceholderRegistry + "/" + step }

// Command is the path of a step's binary in its image.
func Command(step string) string { return "/bin/" + step }

// Repository is the home of an image under a registry prefix such as registry.example/belay.
func Repository(registry, image string, plainHTTP bool) (name.Repository, error) {
	// Strict, or a prefix without a host would mean a public registry.
	options := []name.Option{name.StrictValidation}
	if plainHTTP {
		options = append(options, name.Insecure)
	}
	repository, err := name.NewRepository(strings.TrimRight(strings.TrimSpace(registry), "/")+"/"+image, options...)
	if err != nil || strings.Contains(registry, "://") {
		return name.Repository{}, fmt.Errorf("REGISTRY must look like %s: a host without a scheme, then a path in lower case", PlaceholderRegistry)
	}
	return repository, nil
}

var placeholder = regexp.MustCompile(`image: ` + regexp.QuoteMeta(Placeholder("")) + `(\S+)`)

// Pin replaces each placeholder in the YAML with that step's reference.
func Pin(manifests string, references map[string]name.Digest) (string, error) {
	for _, match := range placeholder.FindAllStringSubmatch(manifests, -1) {
		if _, built := references[match[1]]; !built {
			return "", fmt.Errorf("the manifests name the image of %s, which is not a step", match[1])
		}
	}
	return placeholder.ReplaceAllStringFunc(manifests, func(line string) string {
		return "image: " + references[placeholder.FindStringSubmatch(line)[1]].Name()
	}), nil
}
