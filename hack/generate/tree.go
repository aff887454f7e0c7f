package main

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// tree holds the generated files by their paths in the checkout.
type tree map[string][]byte

// drift returns the files under root that are missing, differ, or were generated once and are not any more.
func (t tree) drift(root string) ([]string, error) {
	checkout := os.DirFS(root)
	paths := slices.Collect(maps.Keys(t))
	for _, pattern := range []string{"tasks/*/*.yaml", "pipelines/*/*.yaml", "pipelines/*/*/*.yaml"} {
		present, err := fs.Glob(checkout, pattern)
		if err != nil {
			return nil, err
		}
		paths = append(paths, present...)
	}
	slices.Sort(paths)

	var drifted []string
	for _, path := range slices.Compact(paths) {
		have, err := fs.ReadFile(checkout, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		want, wanted := t[path]
		if wanted && !bytes.Equal(have, want) || !wanted && bytes.HasPrefix(have, []byte(yamlHeader)) {
			drifted = append(drifted, path)
		}
	}
	return drifted, nil
}

// write brings those paths under root up to date, and removes the ones that the tree lacks.
func (t tree) write(root string, paths []string) error {
	var errs []error
	for _, path := range paths {
		target := filepath.Join(root, path)
		if content, wanted := t[path]; wanted {
			errs = append(errs, os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, content, 0o644))
		} else {
			errs = append(errs, os.Remove(target))
		}
	}
	return errors.Join(errs...)
}
