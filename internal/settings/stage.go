package settings

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"belay/internal/fault"
	"belay/internal/profile"
)

const (
	defaultNamespace  = "belay"
	readOnlyNamespace = "belay-readonly"
	longestRunID      = 253
	defaultTimeout    = 10 * time.Minute
	defaultSoak       = 150 * time.Second
)

// Tidy fills in what follows from other settings, and refuses values that make no sense.
func (s Stage) Tidy() (Stage, error) {
	s = s.In(profile.Environment{})
	s.Accept, s.CRDs = Listed(s.Accept), Listed(s.CRDs)
	if s.ReadOnly {
		s.PlanOnly, s.RecordNamespace = true, cmp.Or(s.RecordNamespace, readOnlyNamespace)
	}
	s.RecordNamespace = cmp.Or(s.RecordNamespace, defaultNamespace)
	switch {
	case s.Timeout <= 0:
		return s, fault.BadInput("BELAY_TIMEOUT must be longer than zero")
	case s.Soak < 0 || s.SettleAfter < 0:
		return s, fault.BadInput("BELAY_SOAK and BELAY_SETTLE_AFTER cannot be negative")
	case s.Concurrency < 1:
		return s, fault.BadInput("BELAY_CONCURRENCY must be at least 1")
	case len(s.Run) > longestRunID:
		return s, fault.BadInput("BELAY_RUN is longer than %d characters", longestRunID)
	case s.Chart != "" && s.Manifests != "":
		return s, fault.BadInput("set BELAY_CHART or BELAY_MANIFESTS, not both")
	}
	return s, nil
}

// In returns the settings with the timeout and the soak that hold in an environment: a variable that is set wins.
func (s Stage) In(e profile.Environment) Stage {
	s.Timeout, s.Soak = inForce(s.GivenTimeout, e.Timeout, defaultTimeout), inForce(s.GivenSoak, e.Soak, defaultSoak)
	return s
}

func inForce(given *time.Duration, described *profile.Duration, otherwise time.Duration) time.Duration {
	switch {
	case given != nil:
		return *given
	case described != nil:
		return described.Duration
	}
	return otherwise
}

// InventoryNamespace is where the inventories of plain manifests are: with the records of the runs that write.
func (s Stage) InventoryNamespace() string {
	if s.ReadOnly {
		return defaultNamespace
	}
	return s.RecordNamespace
}

// Over lays the settings over a profile, in place: a variable that is set wins.
func (s Stage) Over(p *profile.Profile) *profile.Profile {
	p.Release, p.Namespace, p.Version = cmp.Or(s.Release, p.Release), cmp.Or(s.Namespace, p.Namespace), cmp.Or(s.Version, p.Version)
	if s.Chart != "" || s.Manifests != "" {
		p.Chart, p.Manifests = s.Chart, s.Manifests
	}
	p.PlainHTTP = *cmp.Or(s.PlainHTTP, &p.PlainHTTP)
	p.Accept = slices.Concat(p.Accept, s.Accept)
	return p
}

// Listed drops the spaces and empty items that a typed list tends to have.
func Listed(items []string) []string {
	return strings.Fields(strings.Join(items, " "))
}
