// Package depend knows how operators need each other: the order of a fleet, and what an upgrade means for its neighbours.
package depend

import (
	"slices"

	"belay/internal/profile"
)

// Needs returns every operator that one needs, directly or through others. If it comes to need itself,
// the cycle is that circle, with the operator at both ends.
func Needs(profiles map[string]*profile.Profile, operator string) (needed, cycle []string) {
	var walk func(path []string)
	walk = func(path []string) {
		p := profiles[path[len(path)-1]]
		if p == nil {
			return
		}
		for _, dependency := range p.Dependencies {
			onward := append(slices.Clone(path), dependency.Operator)
			switch {
			case dependency.Operator == operator && cycle == nil:
				cycle = onward
			case dependency.Operator != operator && !slices.Contains(needed, dependency.Operator):
				needed = append(needed, dependency.Operator)
				walk(onward)
			}
		}
	}
	walk([]string{operator})
	return needed, cycle
}
