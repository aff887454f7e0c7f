package source

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"

	"belay/internal/fault"
	"belay/internal/web"
)

// location is where some manifests are: a local path, a URL, or a path in a Git repository.
type location struct {
	url, git, ref, path string
}

func splitLocations(text string) []string {
	var locations []string
	for _, each := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == ',' }) {
		if each = strings.TrimSpace(each); each != "" {
			locations = append(locations, withScheme(each))
		}
	}
	return locations
}

// withScheme completes the short forms that Kustomize allows for Git.
func withScheme(address string) string {
	address = strings.TrimPrefix(address, "git::")
	if strings.HasPrefix(address, "github.com/") {
		return "https://" + address
	}
	if rest, ok := strings.CutPrefix(address, "git@"); ok {
		return "ssh://" + strings.Replace(rest, ":", "/", 1)
	}
	return address
}

// parseLocation reads an address as Kustomize does. It is in Git if it has //, .git or _git in its path, or a ref and
// no file's ending. Without those marks, the repository is the first two parts of the path.
func parseLocation(address string) (location, error) {
	if !strings.Contains(address, "://") {
		return location{path: address}, nil
	}
	u, err := parseURL(address)
	if err != nil {
		return location{}, err
	}
	if u.Scheme != "https" && u.Scheme != "http" {
		return location{}, fault.BadInput("manifests %s: only https and http are supported, for Git too", web.Redact(u.String()))
	}
	query, _ := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B"))
	ref := cmp.Or(query.Get("ref"), query.Get("version"))
	repository, path, isGit := strings.Cut(u.Path, "//")
	if !isGit {
		if repository, path, isGit = strings.Cut(u.Path+"/", ".git/"); isGit {
			repository += ".git"
		}
	}
	if project, rest, marked := strings.Cut(u.Path, "/_git/"); !isGit && marked {
		repository, path, _ = strings.Cut(rest, "/")
		repository, isGit = project+"/_git/"+repository, true
	}
	if parts := strings.Split(u.Path, "/"); !isGit && len(parts) >= 3 && ref != "" && !strings.Contains(u.Path, "/api/") && !isManifestFile(u.Path) {
		repository, path, isGit = strings.Join(parts[:3], "/"), strings.Join(parts[3:], "/"), true
	}
	if !isGit {
		return location{url: u.String()}, nil
	}
	if path != "" && !filepath.IsLocal(path) {
		return location{}, fault.BadInput("manifests %s: the path leaves the repository", web.Redact(u.String()))
	}
	return location{git: web.Origin(u) + (&url.URL{Path: repository}).EscapedPath(), ref: ref, path: strings.TrimSuffix(path, "/")}, nil
}

func isManifestFile(name string) bool {
	ending := strings.ToLower(filepath.Ext(name))
	return ending == ".yaml" || ending == ".yml" || ending == ".json"
}

func isTemplate(text string) bool {
	return strings.Contains(text, "{version}") || strings.Contains(text, "{number}")
}

// fillIn puts a version in place of {version} and {number}.
func fillIn(text string, version Version) string {
	return strings.NewReplacer("{version}", version.Tag, "{number}", version.Number).Replace(text)
}
