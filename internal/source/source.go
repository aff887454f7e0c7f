// Package source finds an operator's versions, chooses among them, and fetches their bytes and release notes.
package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"belay/internal/fault"
	"belay/internal/profile"
	"belay/internal/web"
)

// The most that is read, in bytes.
const (
	maxChart     = 32 << 20
	maxUnpacked  = 100 << 20 // Helm's own limit.
	maxIndex     = 128 << 20
	maxManifests = 64 << 20
	maxCheckout  = 512 << 20
	maxPage      = 32 << 20
	maxChangelog = 8 << 20
)

// parallel bounds the requests that one server gets at once.
const parallel = 8

// SecretReader returns the data of the Secret with a name.
type SecretReader func(ctx context.Context, name string) (map[string][]byte, error)

// Kind says what an artifact's bytes are.
type Kind string

// The kinds of artifact.
const (
	// Chart is a Helm chart archive.
	Chart Kind = "chart"
	// Manifests is a stream of YAML documents, each a Kubernetes object or a List.
	Manifests Kind = "manifests"
)

// Artifact is one version's bytes.
type Artifact struct {
	Kind  Kind   `json:"kind"`
	Bytes []byte `json:"-"`
	// Digest is sha256:<hex> of Bytes.
	Digest  string  `json:"digest"`
	Version Version `json:"version"`
	// Name is a chart's own name.
	Name string `json:"name,omitempty"`
}

// origin is one way of publishing an operator.
type origin interface {
	versions(ctx context.Context) ([]Version, error)
	fetch(ctx context.Context, version Version) (Artifact, error)
	// changes returns a chart's artifacthub.io/changes annotation.
	changes(ctx context.Context, version Version) (string, error)
}

// Source is where one operator comes from. It lists its versions once, and is safe for concurrent use.
type Source struct {
	origin   origin
	listed   *once[[]Version]
	access   access
	releases *releases
}

// Open checks where a profile says that its operator comes from, and reads the Secrets that it names.
// It contacts no source. secrets may be nil if the profile names none.
func Open(ctx context.Context, p *profile.Profile, secrets SecretReader) (Source, error) {
	chart, locations := strings.TrimSpace(p.Chart), splitLocations(p.Manifests)
	addresses := locations
	switch {
	case chart != "" && len(locations) > 0:
		return Source{}, fault.BadInput("both a chart and manifests are given: keep one")
	case chart != "":
		addresses = []string{chart}
	case len(locations) == 0:
		return Source{}, fault.BadInput("neither a chart nor manifests are given: set BELAY_CHART, or chart or manifests in the profile")
	}
	access, err := newAccess(ctx, secrets, p.Secret, slices.Concat(addresses, []string{p.Releases.Git}))
	if err != nil {
		return Source{}, err
	}
	access.plainHTTP = p.PlainHTTP
	s := Source{listed: &once[[]Version]{}, access: access}
	if s.releases, err = newReleases(ctx, p.Releases, locations, access, secrets); err != nil {
		return Source{}, err
	}
	if chart != "" {
		s.origin, err = openChart(chart, access, p)
	} else {
		s.origin, err = openManifests(locations, access, s.releases, p)
	}
	return s, err
}

func openChart(address string, access access, p *profile.Profile) (origin, error) {
	if !strings.Contains(address, "://") {
		return &single{load: func(context.Context) (Artifact, error) { return localChart(address) }}, nil
	}
	u, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	switch {
	case u.Scheme == "oci":
		return openRegistry(u, access, p.MinimumAge.Duration)
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, fault.BadInput("chart %s: expected oci://, https://, or a local folder or archive", web.Redact(address))
	case strings.HasSuffix(u.Path, ".tgz") || strings.HasSuffix(u.Path, ".tar.gz"):
		return &single{load: func(ctx context.Context) (Artifact, error) { return downloadChart(ctx, access.web, u.String()) }}, nil
	}
	return openRepository(u, access)
}

// parseURL parses an address, without its login and its trailing slashes.
func parseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil, fault.BadInput("%s is not a URL; characters such as / # ? in a password must be percent-encoded", web.Redact(address))
	}
	u.User = nil
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	return u, nil
}

// Versions returns what the source offers, oldest first. Tags that are no versions are left out.
func (s Source) Versions(ctx context.Context) ([]Version, error) {
	return s.listed.get(func() ([]Version, error) {
		versions, err := s.origin.versions(ctx)
		if err != nil || len(versions) == 1 && versions[0].Only {
			return versions, err
		}
		return versionsOf(releasesOf(versions)), nil
	})
}

// Fetch returns a version's bytes. The artifact's Version also has what only the bytes tell, such as AppVersion.
func (s Source) Fetch(ctx context.Context, version Version) (Artifact, error) {
	if version.Tag == "" && !version.Only {
		versions, err := s.Versions(ctx)
		if err != nil {
			return Artifact{}, err
		}
		choice, err := Choose("", versions, Policy{Version: version.Number})
		if err != nil {
			return Artifact{}, err
		}
		version = choice.Next
	}
	artifact, err := s.origin.fetch(ctx, version)
	artifact.Digest = digestOf(artifact.Bytes)
	return artifact, err
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
