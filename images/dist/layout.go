package main

import (
	"context"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"belay/images"
)

// storeImages writes one index, with an image for each architecture.
func (r release) storeImages(_ context.Context, step string, _ name.Repository) (v1.Hash, error) {
	var index v1.ImageIndex = empty.Index
	for _, folder := range r.binaries {
		image, err := images.Build(folder, step, r.version)
		if err != nil {
			return v1.Hash{}, err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return v1.Hash{}, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	if err := r.writeLayout(r.path("images", step), index); err != nil {
		return v1.Hash{}, err
	}
	return index.Digest()
}

// writeLayout gives each artifact a layout to itself, which every registry client can push.
func (r release) writeLayout(folder string, artifact mutate.Appendable) error {
	tagged := v1.Descriptor{Annotations: map[string]string{"org.opencontainers.image.ref.name": r.version}}
	_, err := layout.Write(folder, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: artifact, Descriptor: tagged}))
	return err
}
