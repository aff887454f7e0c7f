package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/fault"
)

func localChart(name string) (Artifact, error) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return Artifact{}, fault.BadInput("chart %s is no folder or file here; a remote one is oci://host/path/name or https://repository/name", name)
	}
	var archive []byte
	if err == nil && info.IsDir() {
		archive, err = pack(name)
	} else {
		archive, err = readFile(name, maxChart)
	}
	if err != nil {
		return Artifact{}, fault.BadInput("chart %s: %w", name, err)
	}
	return chartArtifact(name, archive)
}

func readFile(name string, limit int64) ([]byte, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", name)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return os.ReadFile(name)
}

// pack archives a chart's folder. The same files give the same bytes, whatever their times, owners and place.
func pack(folder string) ([]byte, error) {
	if _, err := os.Stat(filepath.Join(folder, "Chart.yaml")); err != nil {
		return nil, errors.New("the folder has no Chart.yaml")
	}
	ignored, err := readHelmignore(folder)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	size := 0
	err = walk(folder, "", func(name string, isFolder bool) (bool, error) {
		skip := slices.ContainsFunc(ignored, func(rule ignoreRule) bool { return rule.ignores(name, isFolder) })
		if skip || isFolder {
			return !skip, nil
		}
		data, err := readFile(filepath.Join(folder, name), maxUnpacked)
		if err != nil {
			return false, err
		}
		if size += len(data); size > maxUnpacked || archive.Len() > maxChart {
			return false, fmt.Errorf("it is larger than the limit of %d MiB, or %d MiB packed", maxUnpacked>>20, maxChart>>20)
		}
		if err := files.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return false, err
		}
		_, err = files.Write(data)
		return false, err
	})
	if err != nil {
		return nil, err
	}
	err = errors.Join(files.Close(), zipped.Close())
	return archive.Bytes(), err
}

// walk visits what lies under a folder, by name, and enters the folders for which visit says so. Unlike
// filepath.WalkDir it follows links, as Helm does. The system's limit on links in a path ends a loop.
func walk(root, under string, visit func(name string, isFolder bool) (enter bool, err error)) error {
	entries, err := os.ReadDir(filepath.Join(root, under))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(under, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		enter, err := visit(name, err == nil && info.IsDir())
		if enter {
			err = walk(root, name, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ignoreRule is a line of .helmignore.
type ignoreRule struct {
	glob                           string
	negated, foldersOnly, anchored bool
}

// ignores follows Helm, where a line with ! drops all that it does not match, and brings nothing back.
func (r ignoreRule) ignores(name string, isFolder bool) bool {
	if !r.anchored {
		name = path.Base(name)
	}
	matches, _ := path.Match(r.glob, name)
	return (matches && (isFolder || !r.foldersOnly)) != r.negated
}

func readHelmignore(folder string) ([]ignoreRule, error) {
	data, err := os.ReadFile(filepath.Join(folder, ".helmignore"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules := []ignoreRule{{glob: "templates/.?*", anchored: true}}
	for line := range strings.Lines(strings.TrimPrefix(string(data), byteOrderMark)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if _, err := path.Match(line, ""); err != nil || strings.Contains(line, "**") {
			return nil, fmt.Errorf(".helmignore: %q is not a pattern that Helm accepts", line)
		}
		var rule ignoreRule
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.foldersOnly = strings.CutSuffix(line, "/")
		rule.glob, rule.anchored = strings.TrimPrefix(line, "/"), strings.Contains(line, "/")
		rules = append(rules, rule)
	}
	return rules, nil
}

const byteOrderMark = "\uFEFF"
