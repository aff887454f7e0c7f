package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/record"
	"belay/internal/source"
)

func hopsOf(t *testing.T, installed, offered string, policy source.Policy, ahead, trodden string) string {
	t.Helper()
	var versions []source.Version
	for number := range strings.FieldsSeq(offered) {
		versions = append(versions, source.Version{Number: number})
	}
	var runs []*record.Record
	for version := range strings.FieldsSeq(trodden) {
		runs = append(runs, promoted(version))
	}
	path, err := route(installed, versions, policy, lead{ahead, staging(runs...)})
	require.NoError(t, err, "%s → %s among %s", installed, ahead, offered)
	var hops []string
	for _, hop := range path {
		hops = append(hops, hop.Number)
	}
	return strings.Join(hops, " ")
}

func TestRoute(t *testing.T) {
	const offered = "1.0.0 1.1.0 1.1.1 1.2.0 1.2.1 1.3.0 2.0.0"
	for name, row := range map[string]struct {
		policy               source.Policy
		ahead, trodden, want string
	}{
		"the first environment takes the newest patches": {want: "1.1.1 1.2.1 1.3.0"},
		"an exact version is reached hop by hop":         {policy: source.Policy{Version: "1.2.0"}, want: "1.1.1 1.2.0"},
		"a later one takes what was verified":            {ahead: "1.2.0", trodden: "1.1.0 1.2.0", want: "1.1.0 1.2.0"},
		"and skips no minor version that was not":        {ahead: "1.2.0", trodden: "1.2.0", want: "1.1.1 1.2.0"},
		"and stays while the one before does":            {ahead: "1.0.0"},
		"and keeps to its own constraint":                {policy: source.Policy{Version: "~1.1"}, ahead: "2.0.0", want: "1.1.1"},
		"and to its major version":                       {ahead: "2.0.0", want: "1.1.1 1.2.1 1.3.0"},
		"and to the skip list":                           {policy: source.Policy{Skip: []string{"1.2.0"}}, ahead: "1.2.0", trodden: "1.1.0 1.2.0", want: "1.1.0"},
		"a direct hop ends where the one before is":      {policy: source.Policy{Direct: true}, ahead: "1.2.0", trodden: "1.2.0", want: "1.2.0"},
		"so does one to an exact version":                {policy: source.Policy{Version: "1.3.0"}, ahead: "1.1.0", trodden: "1.1.0", want: "1.1.0"},
	} {
		assert.Equal(t, row.want, hopsOf(t, "1.0.0", offered, row.policy, row.ahead, row.trodden), name)
	}
}

func TestALaterEnvironmentNeverOvertakesAndNeverSkipsAMinorVersion(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 1000 {
		var offered, trodden []string
		for i := range 15 {
			if version := fmt.Sprintf("1.%d.%d", i/3, i%3); i == 0 || random.IntN(2) == 0 {
				if offered = append(offered, version); random.IntN(3) == 0 {
					trodden = append(trodden, version)
				}
			}
		}
		installed, ahead := offered[random.IntN(len(offered))], offered[random.IntN(len(offered))]
		trodden = slices.DeleteFunc(trodden, func(version string) bool { return source.Newer(version, ahead) })
		about := fmt.Sprint(installed, " ", ahead, offered, trodden)
		hops := strings.Fields(hopsOf(t, installed, strings.Join(offered, " "), source.Policy{}, ahead, strings.Join(trodden, " ")))
		if !source.Newer(ahead, installed) {
			require.Empty(t, hops, about)
			continue
		}
		require.Equal(t, ahead, hops[len(hops)-1], about)
		for _, version := range offered {
			sibling := func(other string) bool { return minorOf(other) == minorOf(version) }
			if source.Newer(version, installed) && !source.Newer(version, ahead) && !sibling(installed) {
				at := slices.IndexFunc(hops, sibling)
				require.NotEqual(t, -1, at, "the minor version of %s is skipped: %s", version, about)
				hop := hops[at]
				require.True(t, hop == ahead || slices.Contains(trodden, hop) || !slices.ContainsFunc(trodden, sibling), about)
			}
		}
	}
}
