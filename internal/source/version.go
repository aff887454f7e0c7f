package source

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
)

// Version is one release that a source offers.
type Version struct {
	// Number is the version without a leading v, such as 1.1.1+up2.
	Number string `json:"number"`
	// Tag is the source's own spelling, such as v1.1.1_up2. When it is empty, Fetch looks it up.
	Tag string `json:"tag,omitempty"`
	// AppVersion is the version of the operator in a chart. A registry tells it only once the chart is fetched.
	AppVersion string `json:"appVersion,omitempty"`
	// Published is zero where the source does not say. Registries are asked only under a minimum age.
	Published time.Time `json:"published,omitzero"`
	// Only marks the one version of a source that has no others, such as a local chart.
	Only bool `json:"only,omitempty"`
	// Mutable marks manifests whose content can change under one Number.
	Mutable bool `json:"mutable,omitempty"`
}

var (
	versionShape = regexp.MustCompile(`^\d+\.\d+(\.\d+)?([-+].+)?$`)
	exactShape   = regexp.MustCompile(`^\d+\.\d+\.\d+([-+][\w.+-]+)?$`)
	digits       = regexp.MustCompile(`\d+`)
)

// number gives a version one spelling. A registry's tags hold _ in place of +.
func number(text string) string {
	return strings.Replace(strings.TrimLeft(strings.TrimSpace(text), "=vV "), "_", "+", 1)
}

// parse returns nil for text that is no version, such as latest, 20220911 or v0-abc123.
func parse(text string) *semver.Version {
	text = number(text)
	if !versionShape.MatchString(text) {
		return nil
	}
	version, err := semver.NewVersion(text)
	if err != nil {
		return nil
	}
	return version
}

// Exact reports whether text names one version, as 1.2.3 does, and is not a constraint, as 1.2 and ~1.2.3 are.
func Exact(text string) bool { return exactShape.MatchString(number(text)) && parse(text) != nil }

// Same reports whether two texts spell one version.
func Same(a, b string) bool {
	if x, y := parse(a), parse(b); x != nil && y != nil {
		return compare(x, y) == 0
	}
	return a == b
}

// compare orders versions, and breaks ties by build, so that 1.1.1 < 1.1.1+up2 < 1.1.1+up10.
func compare(a, b *semver.Version) int {
	if order := a.Compare(b); order != 0 {
		return order
	}
	padded := func(v *semver.Version) string {
		return digits.ReplaceAllStringFunc(v.Metadata(), func(n string) string { return strings.Repeat("0", max(0, 20-len(n))) + n })
	}
	return cmp.Compare(padded(a), padded(b))
}

// release is a version that has been parsed.
type release struct {
	Version
	semver *semver.Version
}

// releasesOf returns, oldest first, those that are versions. Where 1.2 stands beside 1.2.3 it is a moving tag, and is left out.
func releasesOf(versions []Version) []release {
	var releases []release
	patched := map[minor]bool{}
	for _, version := range versions {
		if parsed := parse(version.Number); parsed != nil {
			releases = append(releases, release{version, parsed})
			patched[minorOf(parsed)] = patched[minorOf(parsed)] || parsed.Prerelease() == "" && hasPatch(version.Number)
		}
	}
	releases = slices.DeleteFunc(releases, func(r release) bool { return patched[minorOf(r.semver)] && !hasPatch(r.Number) })
	slices.SortStableFunc(releases, func(a, b release) int { return compare(a.semver, b.semver) })
	return slices.CompactFunc(releases, func(a, b release) bool { return compare(a.semver, b.semver) == 0 })
}

func hasPatch(text string) bool { return exactShape.MatchString(number(text)) }

func versionsOf(releases []release) []Version {
	versions := make([]Version, len(releases))
	for i, r := range releases {
		versions[i] = r.Version
	}
	return versions
}

// tagged returns the version that a tag stands for. Its Number is no version if the tag lacks the prefix.
func tagged(tag, prefix string) Version {
	if rest, ok := strings.CutPrefix(tag, prefix); ok {
		return Version{Number: number(rest), Tag: tag}
	}
	return Version{Tag: tag}
}

type minor struct{ major, minor uint64 }

func minorOf(v *semver.Version) minor { return minor{v.Major(), v.Minor()} }

var unfinished = regexp.MustCompile(`(?i)^(alpha|beta|rc|pre|dev|snapshot|nightly)`)

// isPrerelease tells an operator's 1.2.3-rc.1 from a flavour of a release, such as 1.2.3-debian.
func isPrerelease(v *semver.Version) bool { return unfinished.MatchString(v.Prerelease()) }

func core(v *semver.Version) [3]uint64 { return [3]uint64{v.Major(), v.Minor(), v.Patch()} }

// Newer reports whether a is a later version than b. Text that is no version is neither newer nor older.
func Newer(a, b string) bool {
	x, y := parse(a), parse(b)
	return x != nil && y != nil && compare(x, y) > 0
}
