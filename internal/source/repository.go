package source

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"belay/internal/fault"
	"belay/internal/spelling"
	"belay/internal/web"
)

// repository is one chart in a Helm repository.
type repository struct {
	access access
	index  *url.URL
	name   string
	loaded once[[]indexEntry]
}

func openRepository(u *url.URL, access access) (origin, error) {
	name := path.Base(u.Path)
	if u.Path == "" || name == "index.yaml" {
		return nil, fault.BadInput("chart %s: end the repository's URL with the chart's name, as in https://repository/name", web.Redact(u.String()))
	}
	return &repository{access: access, index: u.JoinPath("..", "index.yaml"), name: name}, nil
}

func (r *repository) entries(ctx context.Context) ([]indexEntry, error) {
	return r.loaded.get(func() ([]indexEntry, error) {
		address := web.Redact(r.index.String())
		reply, err := r.access.web.Get(ctx, web.Request{URL: r.index.String(), Limit: maxIndex})
		if web.IsNotFound(err) {
			return nil, fault.BadInput("there is no Helm repository index at %s: a chart is https://repository/name, or oci://host/path/name", address)
		}
		if err != nil {
			return nil, err
		}
		entries, charts, err := readIndex(reply.Body, r.name)
		switch {
		case err != nil:
			return nil, fault.BadInput("%s is not a Helm repository index: %w", address, err)
		case len(entries) == 0:
			return nil, fault.BadInput("%s has no chart named %q%s", address, r.name, spelling.Hint(r.name, charts))
		}
		return slices.DeleteFunc(entries, func(e indexEntry) bool { return e.Removed || len(e.URLs) == 0 }), nil
	})
}

func (r *repository) versions(ctx context.Context) ([]Version, error) {
	entries, err := r.entries(ctx)
	versions := make([]Version, len(entries))
	for i, entry := range entries {
		versions[i] = tagged(entry.Version, "")
		versions[i].AppVersion = entry.AppVersion
		versions[i].Published, _ = time.Parse(time.RFC3339, entry.Created)
	}
	return versions, err
}

func (r *repository) entry(ctx context.Context, version Version) (indexEntry, error) {
	entries, err := r.entries(ctx)
	if err != nil {
		return indexEntry{}, err
	}
	at := slices.IndexFunc(entries, func(e indexEntry) bool { return e.Version == version.Tag })
	if at < 0 {
		return indexEntry{}, fault.BadInput("%s has no version %s of %s", web.Redact(r.index.String()), version.Number, r.name)
	}
	return entries[at], nil
}

func (r *repository) fetch(ctx context.Context, version Version) (Artifact, error) {
	entry, err := r.entry(ctx, version)
	if err != nil {
		return Artifact{}, err
	}
	listed, err := url.Parse(entry.URLs[0])
	if err != nil {
		return Artifact{}, fmt.Errorf("%s gives no usable URL for %s %s", web.Redact(r.index.String()), r.name, version.Number)
	}
	address := r.index.ResolveReference(listed)
	// Some repositories take their token in the query, which for Helm replaces that of a relative URL.
	if r.index.RawQuery != "" && web.Origin(address) == web.Origin(r.index) && (listed.RawQuery == "" || !listed.IsAbs()) {
		address.RawQuery = r.index.RawQuery
	}
	var artifact Artifact
	if address.Scheme == "oci" {
		artifact, err = r.pull(ctx, address, version)
	} else {
		artifact, err = r.download(ctx, address.String(), entry.Digest)
	}
	if err != nil {
		return Artifact{}, err
	}
	return listedAs(artifact, version)
}

// pull follows an index that points into a registry.
func (r *repository) pull(ctx context.Context, address *url.URL, version Version) (Artifact, error) {
	registry, err := openRegistry(address, r.access, 0)
	if err != nil {
		return Artifact{}, err
	}
	version.Tag = strings.ReplaceAll(version.Tag, "+", "_")
	return registry.fetch(ctx, version)
}

func (r *repository) download(ctx context.Context, address, digest string) (Artifact, error) {
	artifact, err := downloadChart(ctx, r.access.web, address)
	if err == nil && digest != "" && digestOf(artifact.Bytes) != "sha256:"+strings.TrimPrefix(digest, "sha256:") {
		return Artifact{}, fmt.Errorf("%s does not have the digest that its index lists: it was replaced or damaged. "+
			"If you trust it, give this URL as the chart", web.Redact(address))
	}
	return artifact, err
}

func (r *repository) changes(ctx context.Context, version Version) (string, error) {
	entry, err := r.entry(ctx, version)
	return entry.Annotations.Changes, err
}
