package source

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/finding"
)

func offered(tags string) []Version {
	var versions []Version
	for _, tag := range strings.Fields(tags) {
		versions = append(versions, tagged(tag, ""))
	}
	return versions
}

func tagsOf(versions []Version) string {
	var tags []string
	for _, version := range versions {
		tags = append(tags, version.Tag)
	}
	return strings.Join(tags, " ")
}

func verdicts(findings []finding.Finding) string {
	var ids []string
	for _, f := range findings {
		ids = append(ids, string(f.Severity)+" "+f.ID)
	}
	return strings.Join(ids, ", ")
}

func TestChoose(t *testing.T) {
	const usual = "1.0.0 1.0.1 1.1.0 1.1.1 1.1.2 1.3.0 1.3.1 1.20.0 1.21.0-rc.1 2.0.0"
	for name, c := range map[string]struct {
		installed, tags string
		policy          Policy
		next, path      string
		findings        string
	}{
		"hops within the major":     {"1.0.0", usual, Policy{}, "1.1.2", "1.1.2 1.3.1 1.20.0", ""},
		"a patch":                   {"1.3.0", usual, Policy{Version: "~1.3"}, "1.3.1", "1.3.1", ""},
		"1.20 is not 1.2":           {"1.3.1", usual, Policy{Version: "1.20"}, "1.20.0", "1.20.0", ""},
		"hops outside a constraint": {"1.3.1", usual, Policy{Version: "^2"}, "1.20.0", "1.20.0 2.0.0", ""},
		"a constraint's exception":  {"1.0.0", usual, Policy{Version: "<1.4, !=1.1.2"}, "1.1.1", "1.1.1 1.3.1", ""},
		"direct":                    {"1.0.0", usual, Policy{Direct: true}, "1.20.0", "1.20.0", ""},
		"direct with a stop":        {"1.0.0", usual, Policy{Direct: true, Stops: []string{"1.3"}}, "1.3.1", "1.3.1 1.20.0", ""},
		"a stop at a patch":         {"1.0.0", usual, Policy{Stops: []string{"v1.0.1", "0.9"}}, "1.0.1", "1.0.1 1.1.2 1.3.1 1.20.0", ""},
		"a stop is its minor's hop": {"1.0.0", usual, Policy{Stops: []string{"1.1.1"}}, "1.1.1", "1.1.1 1.3.1 1.20.0", ""},
		"a stop that is reached":    {"1.3.0", usual, Policy{Direct: true, Stops: []string{"1.3"}}, "1.20.0", "1.20.0", ""},
		"a stop that is skipped":    {"1.0.0", usual, Policy{Stops: []string{"1.3"}, Skip: []string{"1.3"}}, "1.1.2", "1.1.2", ""},
		"a skipped patch":           {"1.0.0", usual, Policy{Skip: []string{"v1.1.2"}}, "1.1.1", "1.1.1 1.3.1 1.20.0", ""},
		"a skipped minor":           {"1.1.2", usual, Policy{Skip: []string{"1.3"}}, "1.20.0", "1.20.0", "warn minor-skipped:1.20.0"},
		"exact":                     {"v1.0.0", usual, Policy{Version: " v1.1.0 "}, "1.1.0", "1.1.0", ""},
		"exact over a minor":        {"1.0.0", usual, Policy{Version: "=1.3.0"}, "1.3.0", "1.1.2 1.3.0", "warn minor-skipped:1.3.0"},
		"exact over a stop":         {"1.0.0", usual, Policy{Version: "1.1.0", Stops: []string{"1.0.1"}}, "1.1.0", "1.0.1 1.1.0", "block stop-skipped:1.0.1"},
		"exact and skipped":         {"1.0.0", usual, Policy{Version: "1.0.1", Skip: []string{"1.0.1"}}, "1.0.1", "1.0.1", "warn version-held:1.0.1"},
		"exact pre-release":         {"1.20.0", usual, Policy{Version: "1.21.0-rc.1"}, "1.21.0-rc.1", "1.21.0-rc.1", ""},
		"downgrade":                 {"1.3.0", usual, Policy{Version: "1.1.0"}, "1.1.0", "1.1.0", "block version-downgrade:1.1.0"},
		"unknown installed":         {"", usual, Policy{Version: "1.3.0"}, "1.3.0", "1.3.0", ""},
		"from a pre-release":        {"1.3.0-rc.1", "1.3.0", Policy{}, "1.3.0", "1.3.0", ""},
		"odd tags":                  {"1.0.0", "1.0.0 v1.1.0 1.1.1_up2 1.2.0-rc.1 20220911 v0-abc123 latest", Policy{}, "1.1.1_up2", "1.1.1_up2", ""},
		"builds by number":          {"1.1.1+up2", "1.1.1_up10 1.1.1_up9 1.1.1", Policy{}, "1.1.1_up10", "1.1.1_up10", ""},
		"dates":                     {"1.0.0", "1.1.0 2022.09.11", Policy{Version: "*"}, "1.1.0", "1.1.0", ""},
		"calendar versions":         {"2024.1.0", "2024.02.1 2025.1.0", Policy{}, "2024.02.1", "2024.02.1", ""},
		"a moving tag":              {"1.0.0", "1.1 1.1.0 v1.2", Policy{}, "1.1.0", "1.1.0 v1.2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			choice, err := Choose(c.installed, offered(c.tags), c.policy)
			require.NoError(t, err)
			assert.False(t, choice.UpToDate)
			assert.Equal(t, c.next, choice.Next.Tag)
			assert.Equal(t, c.path, tagsOf(choice.Path))
			assert.Equal(t, c.findings, verdicts(choice.Findings))
		})
	}
}

func TestUpToDate(t *testing.T) {
	for _, c := range []struct{ installed, tags, version, reason string }{
		{"v1.1.0", "1.0.0 1.1.0", "", ""},
		{"1.1.0", "v1.1.0", "1.1.0", ""},
		{"1.1.0+abc123", "1.1.0", "1.1.0", ""},
		{"1.1.0+abc123", "1.1.0", "", ""},
		{"1.1.0", "1.2.0", "1.1.0", ""},
		{"1.5.0", "1.0.0 1.1.0", "", ""},
		{"1.5.0", "1.0.0 1.1.0", "~1.1", ""},
		{"1.1.0", "1.1.0 2.0.0", "", "2.0.0 is outside the installed major version"},
		{"1.1.0", "1.1.0 1.2.0", "~1.1", "1.2.0 is outside ~1.1"},
	} {
		choice, err := Choose(c.installed, offered(c.tags), Policy{Version: c.version})
		require.NoError(t, err, c)
		assert.True(t, choice.UpToDate, c)
		assert.Empty(t, choice.Path, c)
		assert.Equal(t, c.reason, choice.Reason, c)
	}
}

func TestChooseRefuses(t *testing.T) {
	for want, c := range map[string]struct {
		installed, tags string
		policy          Policy
	}{
		"no version 1.2.0; its newest are 1.0.0, 1.1.0": {"1.0.0", "1.1.0 1.0.0", Policy{Version: "1.2.0"}},
		"no version that matches ~3":                    {"1.0.0", "1.1.0", Policy{Version: "~3"}},
		"neither a version nor a constraint":            {"1.0.0", "1.1.0", Policy{Version: "newest"}},
		"offers no version":                             {"1.0.0", "latest", Policy{}},
		"installed version is not known":                {"", "1.1.0", Policy{}},
		"does not say when":                             {"1.0.0", "1.1.0", Policy{MinimumAge: time.Hour}},
	} {
		_, err := Choose(c.installed, offered(c.tags), c.policy)
		assert.ErrorIs(t, err, fault.ErrBadInput, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestMinimumAge(t *testing.T) {
	now := time.Date(2026, 1, 10, 0, 0, 0, 0, time.UTC)
	versions := offered("1.1.0 1.1.1")
	versions[0].Published, versions[1].Published = now.Add(-72*time.Hour), now.Add(-time.Hour)
	policy := Policy{MinimumAge: 72 * time.Hour, Now: now}
	choice, err := Choose("1.0.0", versions, policy)
	require.NoError(t, err)
	assert.Equal(t, "1.1.0", choice.Next.Number)

	choice, err = Choose("1.1.0", versions, policy)
	require.NoError(t, err)
	assert.True(t, choice.UpToDate)
	assert.Equal(t, "1.1.1 reaches its minimum age at 2026-01-12T23:00:00Z", choice.Reason)
}

func TestAnOnlyVersionIsTheTarget(t *testing.T) {
	only := []Version{{Number: "3.0.0-dev", Only: true}}
	choice, err := Choose("1.0.0", only, Policy{MinimumAge: time.Hour})
	require.NoError(t, err)
	assert.Equal(t, Choice{Next: only[0], Path: only}, choice)

	choice, err = Choose("4.0.0", only, Policy{})
	require.NoError(t, err)
	assert.Equal(t, "block version-downgrade:3.0.0-dev", verdicts(choice.Findings))

	_, err = Choose("1.0.0", only, Policy{Version: "~1.1"})
	assert.ErrorContains(t, err, "holds only 3.0.0-dev")

	for _, mutable := range []bool{false, true} {
		only[0].Mutable = mutable
		choice, err = Choose("v3.0.0-dev", only, Policy{})
		require.NoError(t, err)
		assert.Equal(t, !mutable, choice.UpToDate)
	}
}

// Stage after stage must walk the path that the first one announced: upwards, through every stop, in any order of tags.
func TestStagesFollowThePath(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	draw := func() string { return fmt.Sprintf("%d.%d.%d", 1+random.IntN(2), random.IntN(5), random.IntN(3)) }
	for range 1000 {
		var versions []Version
		for range 1 + random.IntN(15) {
			versions = append(versions, tagged(draw(), ""))
		}
		stop := versions[0].Number
		policy := Policy{Version: []string{"", "*"}[random.IntN(2)], Direct: random.IntN(2) == 0, Stops: []string{stop}, Skip: []string{draw()}}
		installed := draw()
		first, err := Choose(installed, versions, policy)
		require.NoError(t, err)
		for _, hop := range first.Path {
			random.Shuffle(len(versions), func(i, j int) { versions[i], versions[j] = versions[j], versions[i] })
			choice, err := Choose(installed, versions, policy)
			require.NoError(t, err)
			require.Equal(t, hop, choice.Next, "%s %v %+v", installed, tagsOf(versions), policy)
			require.True(t, parse(installed).LessThan(parse(hop.Number)))
			require.False(t, parse(installed).LessThan(parse(stop)) && parse(stop).LessThan(parse(hop.Number)))
			require.False(t, slices.Contains(policy.Skip, hop.Number))
			installed = hop.Number
		}
		end, err := Choose(installed, versions, policy)
		require.NoError(t, err)
		require.True(t, end.UpToDate)
	}
}

func TestCheckApp(t *testing.T) {
	for _, c := range []struct{ installed, app, want string }{
		{"v2.1.0", "2.0.9", "block app-version-downgrade:2.0.9"},
		{"2.1.0", "2.1.0-rc.1", "block app-version-downgrade:2.1.0-rc.1"},
		{"2.1.0", "v2.2.0-rc.1", "warn app-version-prerelease:2.2.0-rc.1"},
		{"2.1.0", "2.1.0-debian", ""},
		{"2.1.0", "v2.1.0", ""},
		{"latest", "1.0.0", ""},
		{"2.1.0", "", ""},
	} {
		assert.Equal(t, c.want, verdicts(CheckApp(c.installed, Version{Number: "5.0.0", AppVersion: c.app})), c)
	}
}
