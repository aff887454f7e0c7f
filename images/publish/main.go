// Publish pushes the steps' images, then copies YAML from standard input to standard output with the images pinned by digest.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"belay/images"
)

type publisher struct {
	registry, binaries, version string
	plainHTTP                   bool
}

func main() {
	var p publisher
	flag.StringVar(&p.registry, "registry", "", "where the images go, such as "+images.PlaceholderRegistry)
	flag.StringVar(&p.binaries, "binaries", "bin", "the folder of the steps' binaries")
	flag.StringVar(&p.version, "version", "devel", "the images' tag")
	flag.BoolVar(&p.plainHTTP, "plain-http", false, "allow a registry without TLS")
	flag.Parse()
	if err := p.publish(context.Background(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "publish:", err)
		os.Exit(1)
	}
}

func (p publisher) publish(ctx context.Context, in io.Reader, out io.Writer) error {
	manifests, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	references, err := images.StoreAll(ctx, p.registry, p.plainHTTP, p.push)
	if err != nil {
		return err
	}
	pinned, err := images.Pin(string(manifests), references)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, pinned)
	return err
}

func (p publisher) push(ctx context.Context, step string, repository name.Repository) (v1.Hash, error) {
	image, err := images.Build(p.binaries, step, p.version)
	if err != nil {
		return v1.Hash{}, err
	}
	tag := repository.Tag(p.version)
	if err := remote.Write(tag, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return v1.Hash{}, err
	}
	fmt.Fprintln(os.Stderr, "Pushed", tag)
	return image.Digest()
}
