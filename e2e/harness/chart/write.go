package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing/fstest"
)

// tree holds the chart's files in a folder that is named after it.
func (c Chart) tree() (fstest.MapFS, error) {
	files, err := c.contents()
	tree := fstest.MapFS{}
	for path, text := range files {
		tree[c.Name+"/"+path] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return tree, err
}

// WriteFolder writes the chart into parent, and returns the chart's own folder.
func (c Chart) WriteFolder(parent string) (string, error) {
	tree, err := c.tree()
	if err != nil {
		return "", err
	}
	return filepath.Join(parent, c.Name), os.CopyFS(parent, tree)
}

// Archive returns the packaged chart.
func (c Chart) Archive() ([]byte, error) {
	tree, err := c.tree()
	if err != nil {
		return nil, err
	}
	var packaged bytes.Buffer
	compressed := gzip.NewWriter(&packaged)
	archive := tar.NewWriter(compressed)
	err = errors.Join(archive.AddFS(tree), archive.Close(), compressed.Close())
	return packaged.Bytes(), err
}

// Push sends the chart to a repository, host/path, with the Helm 4 CLI over plain HTTP. It returns the oci:// reference.
func (c Chart) Push(ctx context.Context, repository string) (_ string, err error) {
	packaged, err := c.Archive()
	if err != nil {
		return "", err
	}
	folder, err := os.MkdirTemp("", "chart")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	path := filepath.Join(folder, "chart.tgz")
	if err := os.WriteFile(path, packaged, 0o600); err != nil {
		return "", err
	}
	if output, err := exec.CommandContext(ctx, "helm4", "push", "--plain-http", path, "oci://"+repository).CombinedOutput(); err != nil {
		return "", fmt.Errorf("pushing %s %s: %w\n%s", c.Name, c.Version, err, output)
	}
	return "oci://" + repository + "/" + c.Name, nil
}
