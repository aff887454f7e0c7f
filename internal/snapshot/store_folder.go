package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

type folder string

func (f folder) put(_ context.Context, name string, content io.Reader) error {
	if err := os.MkdirAll(string(f), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(f.partial(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, removeFile(file.Name()))
	}
	if err := os.Rename(file.Name(), f.location(name)); err != nil {
		return err
	}
	// The new name outlasts a power cut only once its folder is on disk too.
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f folder) get(_ context.Context, name string) (io.ReadCloser, error) {
	file, err := os.Open(f.location(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotFound
	}
	return file, err
}

func (f folder) remove(_ context.Context, name string) error {
	return errors.Join(removeFile(f.partial(name)), removeFile(f.location(name)))
}

func (f folder) location(name string) string { return filepath.Join(string(f), name+fileSuffix) }

func (f folder) partial(name string) string { return f.location(name) + ".partial" }

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
