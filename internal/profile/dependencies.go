package profile

import (
	"errors"
	"fmt"

	"github.com/Masterminds/semver/v3"
)

// Dependency is another operator that this one needs in the same cluster.
type Dependency struct {
	// Operator is the name of its profile. One that has no profile is known by the name of its release, chart or Deployment.
	Operator string `json:"operator"`
	// Version is the range that its version must lie in, such as ">=1.14 <2". Empty means any.
	Version string `json:"version,omitempty"`
	// For is the range of this operator's own versions that have the need. Empty means all.
	For string `json:"for,omitempty"`
	// CRD names one of its CRDs, by which it is recognised when nothing else shows it.
	CRD string `json:"crd,omitempty"`
}

// Validate checks the names and the ranges.
func (d Dependency) Validate() error {
	switch {
	case !objectName.MatchString(d.Operator):
		return errors.New("operator must name the profile, release or chart that is needed")
	case d.CRD != "" && !objectName.MatchString(d.CRD):
		return errors.New("crd must be a name such as widgets.example.test")
	}
	for _, text := range []string{d.Version, d.For} {
		if _, err := semver.NewConstraint(text); err != nil && text != "" {
			return fmt.Errorf("%q is not a range of versions, such as >=1.14", text)
		}
	}
	return nil
}

// Concerns reports whether a version of the dependant has the need. One that cannot be read is taken to have it.
func (d Dependency) Concerns(version string) bool {
	inside, known := within(d.For, version)
	return inside || !known
}

// MetBy reports whether a version of the dependency will do, and whether that could be told.
func (d Dependency) MetBy(version string) (met, known bool) { return within(d.Version, version) }

func within(versions, version string) (inside, known bool) {
	if versions == "" {
		return true, true
	}
	constraint, badRange := semver.NewConstraint(versions)
	parsed, badVersion := semver.NewVersion(version)
	if badRange != nil || badVersion != nil {
		return false, false
	}
	constraint.IncludePrerelease = true
	return constraint.Check(parsed), true
}
