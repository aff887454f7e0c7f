package diagnose

import (
	"maps"
	"slices"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/agent/notes"
	"belay/internal/chartcheck"
	"belay/internal/finding"
)

func busy(c *evidence.Case) (string, []fallback.Fallback) {
	pending := blocks(c, finding.ReleasePending)
	if len(pending) == 0 || len(pending) < len(blocks(c)) {
		return "", nil
	}
	return "Another Helm operation had the release.", []fallback.Fallback{{Kind: fallback.Retry, Why: "It may have ended since.", Quote: pending[0].Message}}
}

func oldDependency(c *evidence.Case) (cause string, proposals []fallback.Fallback) {
	for _, f := range blocks(c, finding.DependencyVersion) {
		_, operator, _ := strings.Cut(f.ID, ":")
		cause = "The target needs another version of " + operator + "."
		proposals = append(proposals, fallback.Fallback{Kind: fallback.Dependency, Operator: operator, Why: "The profile states the need.", Quote: f.Message})
	}
	return cause, proposals
}

func renamedValues(c *evidence.Case) (string, []fallback.Fallback) {
	stranded := fallback.Stranded(c)
	if len(stranded) == 0 {
		return "", nil
	}
	keys := slices.Sorted(maps.Keys(stranded))
	move := fallback.Fallback{Kind: fallback.MoveValues, Moves: map[string]string{}, Why: "The target reads the same setting under another key."}
	for _, key := range keys {
		to, quote := announced(c, key)
		if _, err := fallback.Overlay(c, map[string]string{key: to}); err != nil {
			to = strings.Join(chartcheck.Successor(stranded[key], c.InstalledDefaults, c.TargetDefaults), ".")
			quote = blocks(c, finding.ValueIgnored, finding.ValuesRefused)[0].Message
		}
		if _, err := fallback.Overlay(c, map[string]string{key: to}); err == nil {
			move.Moves[key], move.Quote = to, quote
		}
	}
	return "The release sets values that the target no longer takes: " + strings.Join(keys, ", ") + ".", []fallback.Fallback{move}
}

// announced returns the key that the notes give a value, by renaming it or a map that holds it.
func announced(c *evidence.Case, key string) (to, quote string) {
	to = key
	for _, change := range notes.Changes(c.Notes) {
		for old, next := range change.Renamed() {
			if rest, within := strings.CutPrefix(to+".", old+"."); within {
				to, quote = strings.TrimSuffix(next+"."+rest, "."), change.Text
			}
		}
	}
	return to, quote
}

// tooFar covers the blocks that a version in between is made to prevent, as by converting objects or serving both APIs.
func tooFar(c *evidence.Case) (string, []fallback.Fallback) {
	found := blocks(c, finding.StopSkipped, finding.ConversionOneWay, finding.ValueLost, finding.ValueRetyped, finding.ValueInvalid, finding.ReleaseStranded)
	if len(found) == 0 {
		return "", nil
	}
	return "", through(c, skippedMinors(c), "The upgrade jumps over it, and it may prepare for the target.", found[0].Message)
}

func missingImage(c *evidence.Case) (string, []fallback.Fallback) {
	found := blocks(c, finding.ImageMissing)
	if len(found) == 0 {
		return "", nil
	}
	return "An image of the target is not in its registry.", otherPatches(c, found[0].Message)
}
