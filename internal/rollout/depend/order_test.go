package depend

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/profile"
)

func fleetOf(edges map[string][]string) map[string]*profile.Profile {
	profiles := map[string]*profile.Profile{}
	for name, needs := range edges {
		profiles[name] = &profile.Profile{}
		for _, need := range needs {
			profiles[name].Dependencies = append(profiles[name].Dependencies, profile.Dependency{Operator: need})
		}
	}
	return profiles
}

func TestNeeds(t *testing.T) {
	fleet := fleetOf(map[string][]string{"app": {"db", "foreign"}, "db": {"certs"}, "certs": nil, "a": {"b"}, "b": {"c"}, "c": {"a"}, "user": {"b"}, "self": {"self"}})
	needed, cycle := Needs(fleet, "app")
	assert.ElementsMatch(t, []string{"db", "certs", "foreign"}, needed)
	assert.Nil(t, cycle)
	for operator, want := range map[string][]string{"b": {"b", "c", "a", "b"}, "self": {"self", "self"}, "user": nil} {
		_, cycle = Needs(fleet, operator)
		assert.Equal(t, want, cycle, operator)
	}
}

// Operators wait for all that they need, so two outside any cycle must never need each other.
func TestWaitingForNeedsCannotDeadlock(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		edges := map[string][]string{}
		for range random.IntN(12) {
			from := fmt.Sprint(random.IntN(7))
			edges[from] = append(edges[from], fmt.Sprint(random.IntN(7)))
		}
		fleet := fleetOf(edges)
		for operator := range edges {
			needed, cycle := Needs(fleet, operator)
			for i := 1; i < len(cycle); i++ {
				require.Contains(t, edges[cycle[i-1]], cycle[i], "%v", edges)
			}
			for _, need := range needed {
				theirs, _ := Needs(fleet, need)
				require.False(t, cycle == nil && slices.Contains(theirs, operator), "%v", edges)
			}
		}
	}
}
