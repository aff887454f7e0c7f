package profile

import (
	"errors"
	"net/url"
	"regexp"
)

// Hops says which versions lie on the way to the target.
type Hops string

// HopsDirect goes straight to the target, where the default passes through each minor version.
const HopsDirect Hops = "direct"

// Releases says where an operator's releases are published. For manifests on github.com or in Git it is implied.
type Releases struct {
	// GitHub is the repository, as owner/name, whose releases give notes, and the versions of manifests.
	GitHub string `json:"github,omitempty"`
	// API is the address of the API of GitHub Enterprise (https://host/api/v3) or Gitea (https://host/api/v1).
	API string `json:"api,omitempty"`
	// Git is the URL of a repository whose tags are the versions of manifests.
	Git string `json:"git,omitempty"`
	// TagPrefix is what comes before the version in a tag, such as operator/. Tags without it are passed over.
	TagPrefix string `json:"tagPrefix,omitempty"`
	// Changelog is the URL of a changelog in Markdown. With {version} or {number} in it, it is one page for each release.
	Changelog string `json:"changelog,omitempty"`
	// Secret names the Secret with the token and private CA for GitHub or Git.
	Secret string `json:"secret,omitempty"`
}

var repositoryName = regexp.MustCompile(`^[\w-][\w.-]*/\.?[\w-][\w.-]*$`)

// Validate checks the addresses.
func (r Releases) Validate() error {
	switch {
	case r.GitHub != "" && !repositoryName.MatchString(r.GitHub):
		return errors.New("github must be owner/name")
	case r.API != "" && !isWebAddress(r.API):
		return errors.New("api must be an http or https URL")
	case r.API != "" && r.GitHub == "":
		return errors.New("api needs github, the repository's owner/name")
	case r.Git != "" && !isWebAddress(r.Git):
		return errors.New("git must be an http or https URL")
	case r.Changelog != "" && !isWebAddress(r.Changelog):
		return errors.New("changelog must be an http or https URL")
	}
	return nil
}

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != ""
}
