package source

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"belay/internal/fault"
	"belay/internal/profile"
	"belay/internal/web"
)

// manifests is an operator that ships as plain YAML or as a kustomization, with a place for the version.
type manifests struct {
	access    access
	locations []string
	overlay   map[string]any
	releases  *releases
	// exact is the profile's version, unless that is a constraint.
	exact string
}

func openManifests(locations []string, access access, releases *releases, p *profile.Profile) (origin, error) {
	for _, address := range locations {
		if _, err := parseLocation(address); err != nil {
			return nil, err
		}
	}
	m := manifests{access: access, locations: locations, overlay: p.Kustomize, releases: releases}
	if Exact(p.Version) {
		m.exact = strings.TrimLeft(strings.TrimSpace(p.Version), "= ")
	}
	if slices.ContainsFunc(locations, isTemplate) || slices.ContainsFunc(locations, kustomizationIsTemplate) {
		return m, nil
	}
	return &single{load: m.fixed}, nil
}

func kustomizationIsTemplate(name string) bool {
	if !isKustomization(name) {
		name = kustomizationIn(name)
	}
	data, err := os.ReadFile(name)
	return err == nil && isTemplate(string(data))
}

// fixed builds manifests that have no place for a version, and names what it finds.
func (m manifests) fixed(ctx context.Context) (Artifact, error) {
	stream, label, err := m.build(ctx, Version{Number: number(m.exact), Tag: m.exact})
	name := cmp.Or(m.exact, label, strings.Replace(digestOf(stream), ":", "-", 1)[:19])
	return Artifact{Kind: Manifests, Bytes: stream, Version: Version{Number: number(name), Tag: name, Mutable: true}}, err
}

func (m manifests) versions(ctx context.Context) ([]Version, error) {
	if m.releases.listsVersions() {
		return m.releases.versions(ctx)
	}
	for _, address := range m.locations {
		if isTemplate(address) && !strings.Contains(address, "://") {
			return localVersions(address)
		}
	}
	if m.exact == "" {
		return nil, fault.BadInput("nothing lists the versions of %s: name an exact version, or set releases.github or releases.git",
			web.Redact(m.locations[0]))
	}
	return []Version{{Number: number(m.exact), Tag: m.exact}}, nil
}

// localVersions lists the files or folders that a path with {version} in it stands for.
func localVersions(template string) ([]Version, error) {
	template = filepath.Clean(template)
	glob := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(template)
	names, _ := filepath.Glob(fillIn(glob, Version{Tag: "*", Number: "*"}))
	shape := regexp.MustCompile("^" + strings.NewReplacer(`\{version\}`, "([^/]+)", `\{number\}`, "([^/]+)").Replace(regexp.QuoteMeta(template)) + "$")
	var versions []Version
	for _, name := range names {
		if match := shape.FindStringSubmatch(name); match != nil {
			versions = append(versions, tagged(slices.MaxFunc(match[1:], func(a, b string) int { return len(a) - len(b) }), ""))
		}
	}
	if len(versions) == 0 {
		return nil, fault.BadInput("no file or folder here matches %s", template)
	}
	return versions, nil
}

func (m manifests) fetch(ctx context.Context, version Version) (Artifact, error) {
	stream, _, err := m.build(ctx, version)
	if web.IsNotFound(err) && version.Tag == m.exact && !m.releases.listsVersions() {
		// Nothing told us how the tag is spelt, and 1.2.3 means v1.2.3 too.
		respelt := Version{Number: version.Number, Tag: version.Number}
		if version.Tag == version.Number {
			respelt.Tag = "v" + version.Number
		}
		if stream, _, err := m.build(ctx, respelt); err == nil {
			return Artifact{Kind: Manifests, Bytes: stream, Version: respelt}, nil
		}
	}
	return Artifact{Kind: Manifests, Bytes: stream, Version: version}, err
}

func (manifests) changes(context.Context, Version) (string, error) { return "", nil }
