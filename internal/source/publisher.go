package source

import (
	"net/url"
	"strings"

	"belay/internal/profile"
)

// PublishedIn reports whether a profile's releases come from a repository, which is given as owner/name.
func PublishedIn(p *profile.Profile, repository string) bool {
	releases := implied(p.Releases, splitLocations(p.Manifests))
	if git, err := url.Parse(releases.Git); err == nil && releases.GitHub == "" {
		releases.GitHub = strings.TrimSuffix(strings.Trim(git.Path, "/"), ".git")
	}
	return strings.EqualFold(releases.GitHub, repository)
}
