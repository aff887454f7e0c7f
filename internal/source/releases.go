package source

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"belay/internal/fault"
	"belay/internal/profile"
	"belay/internal/web"
)

// releases is where tags and notes are published: GitHub or Gitea, a Git repository, a changelog.
type releases struct {
	profile.Releases
	access access
	loaded once[[]published]
}

// published is a release in GitHub's API, whose shape Gitea shares.
type published struct {
	Tag        string    `json:"tag_name"`
	Name       string    `json:"name"`
	Body       string    `json:"body"`
	URL        string    `json:"html_url"`
	Draft      bool      `json:"draft"`
	Prerelease bool      `json:"prerelease"`
	At         time.Time `json:"published_at"`
}

var onGitHub = regexp.MustCompile(`^https://(?:github\.com|raw\.githubusercontent\.com)/([\w.-]+/[\w.-]+)/`)

// implied completes the settings from the first location that has a place for the version.
func implied(settings profile.Releases, locations []string) profile.Releases {
	at := slices.IndexFunc(locations, isTemplate)
	if at < 0 || settings.Git != "" {
		return settings
	}
	if location, _ := parseLocation(locations[at]); isTemplate(location.ref) && settings.GitHub == "" {
		settings.Git = location.git
	} else if match := onGitHub.FindStringSubmatch(location.url); match != nil {
		settings.GitHub = cmp.Or(settings.GitHub, match[1])
	}
	return settings
}

func newReleases(ctx context.Context, settings profile.Releases, locations []string, own access, secrets SecretReader) (*releases, error) {
	r := &releases{Releases: implied(settings, locations), access: own}
	if r.GitHub != "" {
		r.API = strings.TrimRight(cmp.Or(r.API, "https://api.github.com"), "/")
	}
	if r.Secret == "" {
		return r, nil
	}
	var err error
	r.access, err = newAccess(ctx, secrets, r.Secret, []string{r.API, r.Git, r.Changelog})
	return r, err
}

func (r *releases) listsVersions() bool { return r.Git != "" || r.GitHub != "" }

func (r *releases) versions(ctx context.Context) ([]Version, error) {
	if r.Git != "" {
		return gitTags(ctx, r.access.git, strings.TrimRight(r.Git, "/"), r.TagPrefix)
	}
	all, err := r.published(ctx)
	if err == nil && len(all) == 0 {
		return nil, fault.BadInput("%s has published no releases: to take its tags for versions, set releases.git", r.GitHub)
	}
	var versions []Version
	for _, each := range all {
		version := tagged(each.Tag, r.TagPrefix)
		version.Published = each.At
		// A release that is marked as unfinished, though its tag does not say so, would pass for stable.
		if parsed := parse(version.Number); parsed != nil && (!each.Prerelease || parsed.Prerelease() != "") {
			versions = append(versions, version)
		}
	}
	return versions, err
}

// maxReleases is as far as GitHub lists.
const maxReleases = 1000

// published lists the newest releases that are not drafts.
func (r *releases) published(ctx context.Context) ([]published, error) {
	return r.loaded.get(func() ([]published, error) {
		var all []published
		request := web.Request{URL: r.API + "/repos/" + r.GitHub + "/releases?per_page=100&limit=100", Accept: "application/vnd.github+json", Limit: maxPage}
		err := r.access.web.Pages(ctx, request, func(data []byte) (bool, error) {
			var page []published
			if json.Unmarshal(data, &page) != nil {
				return false, fault.BadInput("%s does not answer as GitHub's API does", web.Redact(r.API))
			}
			all = append(all, page...)
			return len(page) > 0 && len(all) < maxReleases, nil
		})
		if web.IsNotFound(err) {
			return nil, fault.BadInput("%s has no repository %s, or it needs a token in releases.secret", web.Redact(r.API), r.GitHub)
		}
		return slices.DeleteFunc(all, func(p published) bool { return p.Draft }), err
	})
}
