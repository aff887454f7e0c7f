package source

import (
	"fmt"
	"time"

	"github.com/Masterminds/semver/v3"

	"belay/internal/profile"
)

// Policy says which versions may be chosen, and which lie on the way.
type Policy struct {
	// Version is exact, a constraint, or empty for the newest stable one within the installed major version.
	Version string
	// Direct goes to the target without passing through each minor version. Stops still hold.
	Direct bool
	// Stops are versions that no upgrade jumps over. 1.18 stands for any 1.18.x.
	Stops []string
	// Skip lists versions and constraints that are passed over.
	Skip []string
	// MinimumAge is how long before Now a version must have been published.
	MinimumAge time.Duration
	Now        time.Time
}

// PolicyOf returns a profile's policy.
func PolicyOf(p *profile.Profile, now time.Time) Policy {
	return Policy{
		Version:    p.Version,
		Direct:     p.Hops == profile.HopsDirect,
		Stops:      p.Stops,
		Skip:       p.Skip,
		MinimumAge: p.MinimumAge.Duration,
		Now:        now,
	}
}

// holds says why a release may not be chosen, or returns nothing.
func (p Policy) holds(r release) string {
	for _, skip := range p.Skip {
		if names(skip, r.semver) {
			return "is among the versions to skip"
		}
	}
	switch {
	case p.MinimumAge == 0:
		return ""
	case r.Published.IsZero():
		return "has no publication date to prove its minimum age"
	case p.Now.Sub(r.Published) < p.MinimumAge:
		return fmt.Sprintf("reaches its minimum age at %s", r.Published.Add(p.MinimumAge).UTC().Format(time.RFC3339))
	}
	return ""
}

// names reports whether a version or a constraint covers v, pre-release or not. 1.1.1 covers each of its builds.
func names(text string, v *semver.Version) bool {
	if Exact(text) {
		exact := parse(text)
		return exact.Equal(v) && (exact.Metadata() == "" || exact.Metadata() == v.Metadata())
	}
	constraint, err := semver.NewConstraint(text)
	if err != nil {
		return false
	}
	constraint.IncludePrerelease = true
	return constraint.Check(v)
}

// stopsBetween returns the stops that a move from one version to another would jump over.
func (p Policy) stopsBetween(from, to *semver.Version) []string {
	var jumped []string
	for _, stop := range p.Stops {
		at, err := semver.NewVersion(number(stop))
		if err == nil && from.LessThan(at) && at.LessThan(to) && !names(stop, to) {
			jumped = append(jumped, stop)
		}
	}
	return jumped
}
