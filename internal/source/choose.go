package source

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"belay/internal/fault"
	"belay/internal/finding"
)

// Choice is where to go from the installed version.
type Choice struct {
	// Next is the target of a single stage: the first hop, or an exact version itself.
	// When UpToDate it is the installed version, which the source may no longer offer.
	Next Version `json:"next"`
	// Path lists every hop, the target last. It is what a rollout walks, towards an exact version too.
	Path     []Version `json:"path,omitempty"`
	UpToDate bool      `json:"upToDate,omitempty"`
	// Reason says why a newer version was not chosen, if there is one.
	Reason string `json:"reason,omitempty"`
	// Skipped lists the minor versions, such as 1.18, that Next jumps over.
	Skipped []string `json:"skipped,omitempty"`
	// Findings are about Next, and belong in the plan. A downgrade is a block among them.
	Findings []finding.Finding `json:"findings,omitempty"`
}

// Choose picks the next version. It does no I/O. An installed version that is unknown needs an exact target.
func Choose(installed string, available []Version, policy Policy) (Choice, error) {
	policy.Version = strings.TrimSpace(policy.Version)
	c := chooser{Policy: policy, installed: parse(installed), releases: releasesOf(available)}
	switch {
	case len(available) == 1 && available[0].Only:
		return c.only(available[0])
	case len(c.releases) == 0:
		return Choice{}, fault.BadInput("the source offers no version such as 1.2.3")
	case Exact(policy.Version):
		return c.exact()
	case c.installed == nil:
		return Choice{}, fault.BadInput("the installed version is not known, so no hop can be chosen: name an exact version; %s", c.offer())
	}
	return c.newest()
}

type chooser struct {
	Policy
	installed *semver.Version
	releases  []release
}

func (c chooser) only(version Version) (Choice, error) {
	if len(c.releases) == 0 {
		return Choice{Next: version, Path: []Version{version}}, nil
	}
	if c.Version != "" && !names(c.Version, c.releases[0].semver) {
		return Choice{}, fault.BadInput("version %s is asked for, and the source holds only %s", c.Version, version.Number)
	}
	c.MinimumAge = 0
	return c.directly(c.releases[0]), nil
}

func (c chooser) exact() (Choice, error) {
	target, found := last(c.releases, func(r release) bool { return Same(r.Number, c.Version) })
	if !found {
		target, found = last(c.releases, func(r release) bool { return names(c.Version, r.semver) })
	}
	switch {
	case found:
		return c.directly(target), nil
	case c.installed != nil && names(c.Version, c.installed):
		return c.upToDate(""), nil
	}
	return Choice{}, fault.BadInput("the source has no version %s; %s", c.Version, c.offer())
}

// directly takes a target that the user named.
func (c chooser) directly(target release) Choice {
	choice := Choice{Next: target.Version, Path: []Version{target.Version}}
	if c.installed != nil && !target.Mutable && names(target.Number, c.installed) {
		return Choice{Next: target.Version, UpToDate: true}
	}
	if c.installed != nil {
		if path, stuck := c.route(target, func(release) bool { return true }); stuck == "" {
			choice.Path = versionsOf(path)
		}
		choice.Skipped = c.minorsBefore(target)
	}
	choice.Findings = c.judge(target, choice.Skipped)
	return choice
}

func (c chooser) newest() (Choice, error) {
	wanted, err := c.wanted()
	if err != nil {
		return Choice{}, err
	}
	var reason string
	if newest, found := last(c.releases, c.isStableUpgrade); found && !wanted(newest) {
		reason = fmt.Sprintf("%s is outside the installed major version", newest.Number)
		if c.Version != "" {
			reason = fmt.Sprintf("%s is outside %s", newest.Number, c.Version)
		}
	}
	var held, stuck string
	for _, target := range slices.Backward(c.releases) {
		if compare(target.semver, c.installed) <= 0 || !wanted(target) || slices.Contains(c.stopsBetween(c.installed, target.semver), stuck) {
			continue
		}
		obstacle := c.holds(target)
		if obstacle == "" {
			var path []release
			if path, stuck = c.route(target, wanted); stuck == "" {
				skipped := c.minorsBefore(path[0])
				return Choice{Next: path[0].Version, Path: versionsOf(path), Reason: reason, Skipped: skipped, Findings: c.judge(path[0], skipped)}, nil
			}
			obstacle = fmt.Sprintf("lies beyond the required stop %s, which cannot be chosen", stuck)
		}
		if held == "" {
			held = target.Number + " " + obstacle
			reason = held
		}
	}
	if held != "" && c.MinimumAge > 0 && !slices.ContainsFunc(c.releases, func(r release) bool { return !r.Published.IsZero() }) {
		return Choice{}, fault.BadInput("minimumAge is set, and the source does not say when its versions were published")
	}
	return c.upToDate(reason), nil
}

// wanted returns the test that a target must pass. Pre-releases pass only a constraint that names one.
func (c chooser) wanted() (func(release) bool, error) {
	if c.Version == "" {
		return func(r release) bool { return c.isStable(r) && r.semver.Major() == c.installed.Major() }, nil
	}
	constraint, err := semver.NewConstraint(c.Version)
	if err != nil {
		return nil, fault.BadInput("version %q is neither a version nor a constraint", c.Version)
	}
	wanted := func(r release) bool { return !c.isDate(r) && constraint.Check(r.semver) }
	if !slices.ContainsFunc(c.releases, wanted) && !constraint.Check(c.installed) {
		return nil, fault.BadInput("the source has no version that matches %s; %s", c.Version, c.offer())
	}
	return wanted, nil
}

// route returns the hops to a target, or the stop that bars the way. Within a minor version it favours preferred releases.
func (c chooser) route(target release, preferred func(release) bool) (path []release, stuck string) {
	between := slices.DeleteFunc(slices.Clone(c.releases), func(r release) bool {
		return !c.isStableUpgrade(r) || !r.semver.LessThan(target.semver) || c.holds(r) != ""
	})
	hops := map[minor]release{}
	for _, r := range between {
		line := minorOf(r.semver)
		best, seen := hops[line]
		if !c.Direct && line != minorOf(c.installed) && line != minorOf(target.semver) && (!seen || preferred(r) || !preferred(best)) {
			hops[line] = r
		}
	}
	path = []release{target}
	for _, stop := range c.stopsBetween(c.installed, target.semver) {
		atStop := func(r release) bool { return names(stop, r.semver) }
		hop, found := last(between, atStop)
		if !found {
			return nil, stop
		}
		// A stop is its minor version's hop, since from there the next stage goes on to the next minor.
		if usual, planned := hops[minorOf(hop.semver)]; planned && atStop(usual) {
			hop = usual
		}
		delete(hops, minorOf(hop.semver))
		if !slices.ContainsFunc(path, atStop) {
			path = append(path, hop)
		}
	}
	path = slices.AppendSeq(path, maps.Values(hops))
	slices.SortFunc(path, func(a, b release) int { return compare(a.semver, b.semver) })
	return path, ""
}

// minorsBefore lists the minor versions that exist between the installed one and the target's.
func (c chooser) minorsBefore(target release) []string {
	var minors []string
	for _, r := range c.releases {
		line := minorOf(r.semver)
		if c.isStableUpgrade(r) && r.semver.LessThan(target.semver) && line != minorOf(c.installed) && line != minorOf(target.semver) {
			minors = append(minors, fmt.Sprintf("%d.%d", line.major, line.minor))
		}
	}
	return slices.Compact(minors)
}

func (c chooser) upToDate(reason string) Choice {
	installed, found := last(c.releases, func(r release) bool { return compare(r.semver, c.installed) == 0 })
	if !found {
		installed.Number = c.installed.Original()
	}
	return Choice{Next: installed.Version, UpToDate: true, Reason: reason}
}

const firstYear = 1990

// isDate spots a tag such as 2022.9.11, unless the operator numbers its versions by year.
func (c chooser) isDate(r release) bool {
	return r.semver.Major() >= firstYear && (c.installed == nil || c.installed.Major() < firstYear)
}

func (c chooser) isStable(r release) bool { return r.semver.Prerelease() == "" && !c.isDate(r) }

func (c chooser) isStableUpgrade(r release) bool {
	return c.isStable(r) && compare(r.semver, c.installed) > 0
}

// offer names the newest versions, for an error.
func (c chooser) offer() string {
	var numbers []string
	for _, r := range c.releases[max(0, len(c.releases)-5):] {
		numbers = append(numbers, r.Number)
	}
	return "its newest are " + strings.Join(numbers, ", ")
}

func last(releases []release, matches func(release) bool) (release, bool) {
	for _, r := range slices.Backward(releases) {
		if matches(r) {
			return r, true
		}
	}
	return release{}, false
}
