package fallback

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	"belay/internal/agent/evidence"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/source"
)

const longestText = 600

var phases = []string{"beforeBackup", "afterBackup", "beforeApply", "afterApply"}

// Check returns the proposal with only the fields of its kind, or says why it is no fallback for this run.
func Check(c *evidence.Case, proposed Fallback) (Fallback, error) {
	f := Fallback{Kind: proposed.Kind, Why: evidence.Clip(proposed.Why, longestText), Quote: evidence.Clip(proposed.Quote, longestText), ByModel: proposed.ByModel}
	if f.Kind != Hold && !Settled(c.Record) {
		return f, errors.New("the run has not been rolled back, so a person must look first")
	}
	var err error
	switch f.Kind {
	case Retry, Hold:
	case Intermediate, OtherPatch:
		f.Version, err = checkVersion(c, f.Kind, proposed.Version)
	case Dependency:
		if f.Operator = proposed.Operator; !slices.Contains(c.Operators, f.Operator) && Need(c, f.Operator) == nil {
			err = errors.New("no profile knows that operator")
		}
	case MoveValues:
		f.Moves = proposed.Moves
		_, err = Overlay(c, f.Moves)
	case AddHook:
		if f.Phase = proposed.Phase; !slices.Contains(phases, f.Phase) {
			err = fmt.Errorf("a hook's phase is one of %v", phases)
		}
	default:
		err = errors.New("it is not one of the fallbacks")
	}
	return f, err
}

// Settled reports whether a run has left the installed version in place and working.
func Settled(r *record.Record) bool {
	return !r.Reserved && (!r.Wrote() || r.State == record.RolledBack)
}

// checkVersion returns the source's own spelling.
func checkVersion(c *evidence.Case, kind Kind, version string) (string, error) {
	installed, target := c.Record.Installed.Version, c.Record.Target.Version
	at := slices.IndexFunc(c.Versions, func(v source.Version) bool { return source.Same(v.Number, version) })
	if at < 0 {
		return "", errors.New("the source does not offer that version")
	}
	version = c.Versions[at].Number
	parsed, err := semver.NewVersion(version)
	switch {
	case err != nil || parsed.Prerelease() != "":
		return "", errors.New("it is not a stable version")
	case !source.Newer(version, installed):
		return "", errors.New("it is not newer than the installed version")
	case source.Same(version, target):
		return "", errors.New("it is the version that failed")
	case kind == Intermediate && !source.Newer(target, version):
		return "", errors.New("it does not lie before the target")
	case kind == OtherPatch && !SameMinor(version, target):
		return "", errors.New("it is not a patch of the target's minor version")
	case c.Failed(version):
		return "", errors.New("it has been rolled back here before")
	}
	policy := source.PolicyOf(c.Profile, time.Now())
	policy.Version = version
	choice, err := source.Choose(installed, c.Versions, policy)
	for _, f := range choice.Findings {
		if f.Severity == finding.SeverityBlock || f.Kind() == finding.VersionHeld {
			return "", errors.New(f.Message)
		}
	}
	return version, err
}

// SameMinor reports whether two versions differ at most in their patch.
func SameMinor(a, b string) bool {
	x, badA := semver.NewVersion(a)
	y, badB := semver.NewVersion(b)
	return badA == nil && badB == nil && x.Major() == y.Major() && x.Minor() == y.Minor()
}

// Need returns what the profile says that the run's target needs of an operator, or nil.
func Need(c *evidence.Case, operator string) *profile.Dependency {
	for _, need := range c.Profile.Dependencies {
		if need.Operator == operator && need.Concerns(c.Record.Target.Version) {
			return &need
		}
	}
	return nil
}

// Automatic says why only a person may carry out a fallback that has passed Check, or returns nil.
func Automatic(c *evidence.Case, f Fallback) error {
	if c.Interrupted() {
		return errors.New("a person may have stopped the run")
	}
	switch f.Kind {
	case AddHook, Hold:
		return errors.New("it is for a person")
	case Dependency:
		if Need(c, f.Operator) == nil {
			return errors.New("the profile does not list it as a dependency")
		}
	case OtherPatch:
		for _, asked := range append(slices.Clone(c.Profile.Stops), c.Profile.Version) {
			if allows(asked, c.Record.Target.Version) && !allows(asked, f.Version) {
				return fmt.Errorf("version %s was asked for", asked)
			}
		}
	case Retry, Intermediate, MoveValues:
	}
	return nil
}

func allows(versions, version string) bool {
	met, _ := profile.Dependency{Version: versions}.MetBy(version)
	return met
}
