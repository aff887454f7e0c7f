package profile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

var objectName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`)

// ValidateNames refuses a release's name or namespace that cannot be one. Either may be empty.
func ValidateNames(release, namespace string) error {
	switch {
	// The name is also the value of a label, in Helm's records and in Belay's.
	case release != "" && (!objectName.MatchString(release) || len(release) > validation.DNS1123LabelMaxLength):
		return fmt.Errorf("release: %q is not a name: use at most 63 lower-case letters, digits, - and dots", release)
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return fmt.Errorf("namespace: %q is not a name: use at most 63 lower-case letters, digits and -", namespace)
	}
	return nil
}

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
	case p.Secret != "" && !objectName.MatchString(p.Secret):
		return errors.New("secret: expected the name of a Secret")
	case p.Chart != "" && p.Manifests != "":
		return errors.New("chart and manifests are both set: keep one")
	case p.Chart != "" && len(p.Kustomize) > 0:
		return errors.New("kustomize applies to manifests, and a chart is set: use values")
	case p.Manifests != "" && len(p.Values) > 0:
		return errors.New("values apply to a chart, and manifests are set: use kustomize")
	}
	return errors.Join(ValidateNames(p.Release, p.Namespace), p.validateVersions(), p.validateEnvironments())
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
