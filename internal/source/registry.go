package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"belay/internal/fault"
	"belay/internal/web"
)

const manifestTypes = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, " +
	"application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json"

// maxIndexed bounds the entries of an index that are searched for a chart.
const maxIndexed = 16

var chartLayerTypes = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// registry is one repository in an OCI registry.
type registry struct {
	client     web.Client
	name       string
	base       string
	minimumAge time.Duration
}

type descriptor struct{ MediaType, Digest string }

type imageManifest struct {
	Config      descriptor
	Layers      []descriptor
	Annotations map[string]string
	// Manifests are those of an index.
	Manifests []descriptor
}

// chartLayer returns the digest of the chart's archive, or nothing.
func (m imageManifest) chartLayer() string {
	if at := slices.IndexFunc(m.Layers, func(layer descriptor) bool { return slices.Contains(chartLayerTypes, layer.MediaType) }); at >= 0 {
		return m.Layers[at].Digest
	}
	return ""
}

func openRegistry(u *url.URL, access access, minimumAge time.Duration) (origin, error) {
	// The host is given apart, because a name such as registry, with no dot, would be taken for a part of the path.
	named, err := reference.ParseNormalizedNamed("registry.example" + strings.ReplaceAll(u.Path, "+", "_"))
	if err != nil || u.Path == "" {
		return nil, fault.BadInput("chart %s: expected oci://host/path/name, in lower case", web.Redact(u.String()))
	}
	r := newRegistry(access, u.Host, reference.Path(named))
	r.minimumAge = minimumAge
	if pin := pinOf(named); pin != "" {
		return &single{load: func(ctx context.Context) (Artifact, error) { return r.pull(ctx, pin) }}, nil
	}
	return r, nil
}

// pinOf returns the digest or else the tag that a reference ends in.
func pinOf(named reference.Named) string {
	if digested, ok := named.(reference.Digested); ok {
		return digested.Digest().String()
	}
	if tagged, ok := named.(reference.Tagged); ok {
		return tagged.Tag()
	}
	return ""
}

func newRegistry(access access, host, path string) registry {
	r := registry{client: access.bare, name: "oci://" + host + "/" + path}
	scheme := "https://"
	if access.plainHTTP {
		scheme = "http://"
	}
	if host == "docker.io" {
		host = "registry-1.docker.io"
	}
	r.base = scheme + host + "/v2/" + path
	authenticated := &auth.Client{Client: access.bare.HTTP, Cache: auth.NewSingleContextCache(), Credential: access.registryLogin}
	r.client.Do = func(request *http.Request) (*http.Response, error) {
		response, err := authenticated.Do(request)
		if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
			return nil, &web.StatusError{URL: r.name, Status: refusal.StatusCode, Limited: refusal.StatusCode == http.StatusTooManyRequests}
		}
		if errors.Is(err, auth.ErrBasicCredentialNotFound) {
			return nil, &web.StatusError{URL: r.name, Status: http.StatusUnauthorized}
		}
		return response, err
	}
	return r
}

func (r registry) fetch(ctx context.Context, version Version) (Artifact, error) {
	artifact, err := r.pull(ctx, version.Tag)
	if err != nil {
		return Artifact{}, err
	}
	return listedAs(artifact, version)
}

func (r registry) pull(ctx context.Context, pin string) (Artifact, error) {
	manifest, err := r.manifest(ctx, pin)
	if err != nil {
		return Artifact{}, err
	}
	if manifest.chartLayer() == "" {
		return Artifact{}, fault.BadInput("%s at %s is not a Helm chart; it may be the operator's image", r.name, pin)
	}
	archive, err := r.read(ctx, "/blobs/", manifest.chartLayer(), web.Request{Archive: true, Limit: maxChart})
	if err != nil {
		return Artifact{}, err
	}
	return chartArtifact(r.name, archive)
}

func (r registry) changes(ctx context.Context, version Version) (string, error) {
	manifest, err := r.manifest(ctx, version.Tag)
	// Helm copies a chart's annotations to its manifest, though not in older releases.
	if changes := manifest.Annotations["artifacthub.io/changes"]; err != nil || changes != "" {
		return changes, err
	}
	config, err := r.read(ctx, "/blobs/", manifest.Config.Digest, web.Request{Limit: maxPage})
	if err != nil {
		return "", err
	}
	var chart metadata
	err = json.Unmarshal(config, &chart)
	return chart.Annotations.Changes, err
}

// manifest returns what a tag or a digest names or, if that is an index, the chart in it.
func (r registry) manifest(ctx context.Context, pin string) (imageManifest, error) {
	manifest, err := r.manifestOrIndex(ctx, pin)
	for _, entry := range manifest.Manifests[:min(len(manifest.Manifests), maxIndexed)] {
		if inner, err := r.manifestOrIndex(ctx, entry.Digest); err != nil || inner.chartLayer() != "" {
			return inner, err
		}
	}
	return manifest, err
}

func (r registry) manifestOrIndex(ctx context.Context, pin string) (imageManifest, error) {
	var manifest imageManifest
	data, err := r.read(ctx, "/manifests/", pin, web.Request{Accept: manifestTypes, Limit: maxPage})
	if web.IsNotFound(err) {
		return manifest, fault.BadInput("there is no chart %s at %s", r.name, pin)
	}
	if err == nil && json.Unmarshal(data, &manifest) != nil {
		return manifest, fault.BadInput("%s does not answer as an OCI registry does", r.name)
	}
	return manifest, err
}

// read gets a manifest or a blob, and checks it if it was asked for by digest.
func (r registry) read(ctx context.Context, kind, pin string, request web.Request) ([]byte, error) {
	request.URL = r.base + kind + url.PathEscape(pin)
	reply, err := r.client.Get(ctx, request)
	if err == nil && strings.HasPrefix(pin, "sha256:") && digestOf(reply.Body) != pin {
		return nil, fmt.Errorf("%s sent bytes that do not have the digest %s", r.name, pin)
	}
	return reply.Body, err
}
