package images

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
)

// File is an entry of a layer. A path that ends in a slash is a folder.
type File struct {
	Path    string
	Mode    int64
	Content []byte
}

// Layer packs the files, owned by root and without times, so that the same files always give the same digest.
func Layer(files ...File) (v1.Layer, error) {
	var packed bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	archive := tar.NewWriter(compressor)
	for _, file := range files {
		if err := archive.WriteHeader(&tar.Header{Name: strings.TrimPrefix(file.Path, "/"), Mode: file.Mode, Size: int64(len(file.Content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(archive.Close(), compressor.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
}
