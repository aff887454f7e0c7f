package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"belay/internal/fault"
	"belay/internal/web"
)

const (
	// tagsPerPage is the most that some registries allow.
	tagsPerPage = 1000
	maxTags     = 1_000_000
)

func (r registry) versions(ctx context.Context) ([]Version, error) {
	tags, err := r.tags(ctx)
	if web.IsNotFound(err) || err == nil && len(tags) == 0 {
		return nil, fault.BadInput("there is no chart at %s: check its path and name", r.name)
	}
	if err != nil {
		return nil, err
	}
	versions := make([]Version, len(tags))
	for i, tag := range tags {
		versions[i] = tagged(tag, "")
	}
	if r.minimumAge == 0 {
		return versions, nil
	}
	return r.dated(ctx, releasesOf(versions))
}

// tags also copes with a registry that links no pages: after one full page it asks for what follows the last tag.
func (r registry) tags(ctx context.Context) ([]string, error) {
	tags, pages, err := r.linkedTags(ctx, "")
	for more := tags; err == nil && pages == 1 && len(more) == tagsPerPage; tags = append(tags, more...) {
		if len(tags) >= maxTags {
			return nil, fmt.Errorf("%s has more than the limit of %d tags", r.name, maxTags)
		}
		more, pages, err = r.linkedTags(ctx, "&last="+url.QueryEscape(tags[len(tags)-1]))
		// Past its end, a registry may start again, or refuse a tag where it expects a cursor of its own.
		refusal, refused := errors.AsType[*web.StatusError](err)
		if refused && (refusal.Status == http.StatusBadRequest || refusal.Status == http.StatusMethodNotAllowed) || len(more) > 0 && more[0] == tags[0] {
			return tags, nil
		}
	}
	return tags, err
}

func (r registry) linkedTags(ctx context.Context, query string) (tags []string, pages int, err error) {
	request := web.Request{URL: fmt.Sprintf("%s/tags/list?n=%d%s", r.base, tagsPerPage, query), Limit: maxPage}
	err = r.client.Pages(ctx, request, func(data []byte) (bool, error) {
		var page struct{ Tags []string }
		if json.Unmarshal(data, &page) != nil {
			return false, fault.BadInput("%s does not answer as an OCI registry does", r.name)
		}
		tags, pages = append(tags, page.Tags...), pages+1
		return true, nil
	})
	return tags, pages, err
}

// dated adds publication dates, which cost a request each. So it reads each minor version from its newest patch down
// to the first that is old enough, and gives earlier patches that date, as the latest that they can have.
func (r registry) dated(ctx context.Context, releases []release) ([]Version, error) {
	lines := map[minor][]*release{}
	for i, each := range slices.Backward(releases) {
		lines[minorOf(each.semver)] = append(lines[minorOf(each.semver)], &releases[i])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, line := range lines {
		group.Go(func() error {
			var oldEnough time.Time
			for _, patch := range line {
				if patch.Published = oldEnough; !oldEnough.IsZero() {
					continue
				}
				manifest, err := r.manifest(ctx, patch.Tag)
				if err != nil && !errors.Is(err, fault.ErrBadInput) {
					return err
				}
				patch.Published, _ = time.Parse(time.RFC3339, manifest.Annotations["org.opencontainers.image.created"])
				if time.Since(patch.Published) >= r.minimumAge {
					oldEnough = patch.Published
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return versionsOf(releases), err
}
