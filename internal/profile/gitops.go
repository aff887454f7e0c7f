package profile

import (
	"errors"
	"io/fs"
)

// GitOps names the file that holds an operator's version, so that an upgrade becomes a pull request.
type GitOps struct {
	// Repository is the repository's web address, such as https://git.example.test/platform/clusters.
	Repository string `json:"repository"`
	// Provider is github (the default) or gitea.
	Provider string `json:"provider,omitempty" enum:"github,gitea"`
	// API is the address of the provider's API, where it does not follow from Repository.
	API string `json:"api,omitempty"`
	// Branch is the branch that the pull request is for. Empty means the repository's default branch.
	Branch string `json:"branch,omitempty"`
	// File is the YAML file's path in the repository.
	File string `json:"file"`
	// Key is the path of the version in the file, such as spec.chart.spec.version or helmCharts[name=widget].version.
	// It may be left out for a Flux HelmRelease, OCIRepository or GitRepository, and for an Argo CD Application.
	Key string `json:"key,omitempty"`
	// Name picks the object with this metadata.name, where the file holds several.
	Name string `json:"name,omitempty"`
	// Secret names the Secret whose key token may write branches and pull requests. Its key ca.crt is a private CA.
	Secret string `json:"secret"`
}

// Validate checks that the file can be found.
func (g GitOps) Validate() error {
	switch {
	case !isWebAddress(g.Repository):
		return errors.New("repository must be an http or https URL")
	case g.API != "" && !isWebAddress(g.API):
		return errors.New("api must be an http or https URL")
	case g.File == "." || !fs.ValidPath(g.File):
		return errors.New("file must be a path inside the repository, such as clusters/production/widget.yaml")
	case !objectName.MatchString(g.Secret):
		return errors.New("secret must name the Secret that holds the token")
	}
	return nil
}
