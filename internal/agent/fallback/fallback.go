// Package fallback defines the closed set of things that may follow a failed or blocked run, and decides whether a
// proposal is one of them. A proposal is untrusted, whoever made it.
package fallback

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind is one member of the closed set.
type Kind string

// The fallbacks.
const (
	Retry        Kind = "retry"
	Intermediate Kind = "intermediate-version"
	OtherPatch   Kind = "other-patch"
	Dependency   Kind = "upgrade-dependency"
	MoveValues   Kind = "move-values"
	AddHook      Kind = "add-hook"
	Hold         Kind = "hold"
)

// Fallback is a proposal. It has no field for a source, a value or a finding to accept.
type Fallback struct {
	Kind Kind `json:"kind"`
	// Version is the intermediate version or the other patch.
	Version string `json:"version,omitempty"`
	// Operator is the dependency.
	Operator string `json:"operator,omitempty"`
	// Moves gives the new key of each renamed value.
	Moves map[string]string `json:"moves,omitempty"`
	// Phase is the hook's key in a profile.
	Phase string `json:"phase,omitempty"`

	Why string `json:"why,omitempty"`
	// Quote is the evidence.
	Quote string `json:"quote,omitempty"`
	// ByModel tells the model's proposals from the rules'.
	ByModel bool `json:"byModel,omitempty"`
}

// String says what the fallback does. Two that read alike are the same.
func (f Fallback) String() string {
	switch f.Kind {
	case Retry:
		return "retry the upgrade"
	case Intermediate:
		return "go through " + f.Version + " first"
	case OtherPatch:
		return "take " + f.Version + " instead"
	case Dependency:
		return "upgrade " + f.Operator + " first"
	case MoveValues:
		var moves []string
		for _, from := range slices.Sorted(maps.Keys(f.Moves)) {
			moves = append(moves, fmt.Sprintf("%s to %s", from, f.Moves[from]))
		}
		return "move the value of " + strings.Join(moves, ", and of ")
	case AddHook:
		return "add a hook under " + f.Phase + ", for a person to review"
	case Hold:
		return "hold, and hand over to a person"
	}
	return string(f.Kind)
}
