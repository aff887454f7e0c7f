// Package spelling suggests the name that a user probably meant.
package spelling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint returns the end of a message about an unknown name: the nearest known one, or nothing if none is known.
func Hint(unknown string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	distance := func(name string) int {
		return levenshtein.ComputeDistance(strings.ToLower(unknown), strings.ToLower(name))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Or(distance(a)-distance(b), cmp.Compare(a, b)) })
	if distance(nearest) <= max(2, len(nearest)/2) {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return fmt.Sprintf("; the nearest is %q", nearest)
}
