package source

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/distribution/reference"

	"belay/internal/web"
)

// imagePatience is short because nodes often reach registries that a step cannot.
const imagePatience = 3 * time.Second

// ImageExists asks an image's registry, with no login but Helm's and Docker's own files. See Source.ImageExists.
func ImageExists(ctx context.Context, image string, plainHTTP bool) (found, known bool) {
	access, err := newAccess(ctx, nil, "", nil)
	if err != nil {
		return false, false
	}
	access.plainHTTP = plainHTTP
	return Source{access: access}.ImageExists(ctx, image)
}

// ImageExists asks an image's registry, for three seconds at most. The answer is known only if the registry has the
// image, or says in so many words that it has no such manifest or name: a 404 alone may come from a proxy.
func (s Source) ImageExists(ctx context.Context, image string) (found, known bool) {
	ctx, cancel := context.WithTimeout(ctx, imagePatience)
	defer cancel()
	return s.findImage(ctx, image)
}

func (s Source) findImage(ctx context.Context, image string) (found, known bool) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return false, false
	}
	// Plain HTTP is allowed for one registry, and a release's images may be on others, so TLS is tried first.
	secure := s.access
	secure.plainHTTP = false
	if err = askFor(ctx, secure, named); s.access.plainHTTP && errors.Is(err, http.ErrSchemeMismatch) {
		err = askFor(ctx, s.access, named)
	}
	if refusal, ok := errors.AsType[*web.StatusError](err); ok {
		return false, web.IsNotFound(err) && (refusal.Code == "MANIFEST_UNKNOWN" || refusal.Code == "NAME_UNKNOWN")
	}
	return err == nil, err == nil
}

func askFor(ctx context.Context, access access, image reference.Named) error {
	r := newRegistry(access, reference.Domain(image), reference.Path(image))
	request := web.Request{Method: http.MethodHead, URL: r.base + "/manifests/" + pinOf(reference.TagNameOnly(image)), Accept: manifestTypes, Limit: maxPage}
	_, err := r.client.Send(ctx, request)
	if web.IsNotFound(err) {
		request.Method = http.MethodGet // Only a GET has a body that gives the reason.
		_, err = r.client.Send(ctx, request)
	}
	return err
}
