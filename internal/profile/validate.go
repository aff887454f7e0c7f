package profile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
)

var (
	objectName    = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`)
	namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
)

// Validate trims stray spaces from the top-level keys, and checks them. Parse validates each section as it reads it.
func (p *Profile) Validate() error {
	for _, text := range []*string{&p.Release, &p.Namespace, &p.Chart, &p.Manifests, &p.Version, &p.Secret} {
		*text = strings.TrimSpace(*text)
	}
	for _, list := range [][]string{p.Accept, p.Stops, p.Skip} {
		for i := range list {
			list[i] = strings.TrimSpace(list[i])
		}
	}
	switch {
	case p.Release != "" && !objectName.MatchString(p.Release):
		return fmt.Errorf("release: %q is not a name: use lower-case letters, digits, - and dots", p.Release)
	case p.Namespace != "" && !namespaceName.MatchString(p.Namespace):
		return fmt.Errorf("namespace: %q is not a name: use at most 63 lower-case letters, digits and -", p.Namespace)
	case p.Secret != "" && !objectName.MatchString(p.Secret):
		return errors.New("secret: expected the name of a Secret")
	case p.Chart != "" && p.Manifests != "":
		return errors.New("chart and manifests are both set: keep one")
	case p.Chart != "" && len(p.Kustomize) > 0:
		return errors.New("kustomize applies to manifests, and a chart is set: use values")
	case p.Manifests != "" && len(p.Values) > 0:
		return errors.New("values apply to a chart, and manifests are set: use kustomize")
	}
	return errors.Join(p.validateVersions(), p.validateEnvironments())
}

func (p *Profile) validateVersions() error {
	if _, err := semver.NewConstraint(p.Version); err != nil && p.Version != "" {
		return fmt.Errorf("version: %q is neither a version, such as 1.2.3, nor a constraint, such as ~1.2; leave it out for the newest", p.Version)
	}
	for _, skip := range p.Skip {
		if _, err := semver.NewConstraint(skip); err != nil {
			return fmt.Errorf("skip: %q is neither a version nor a constraint", skip)
		}
	}
	for _, stop := range p.Stops {
		if _, err := semver.NewVersion(stop); err != nil {
			return fmt.Errorf("stops: %q is not a version such as 1.18 or 1.18.3", stop)
		}
	}
	return nil
}
