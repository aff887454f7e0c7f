package fallback

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/release"
)

// sourceKey matches the values that say where code comes from.
var sourceKey = regexp.MustCompile(`(?i)image|repo|registry|url|command|args`)

// Stranded returns, by dotted key, the paths of the release's values that block the plan because the target does not take them.
func Stranded(c *evidence.Case) map[string][]string {
	stranded := map[string][]string{}
	for key, path := range leaves(nil, userValues(c)) {
		for _, f := range c.Record.Findings {
			refused := f.Kind() == finding.ValuesRefused && !has(c.TargetDefaults, path) &&
				slices.ContainsFunc(path, func(name string) bool { return strings.Contains(f.Message, name) })
			if f.Severity == finding.SeverityBlock && (refused || f.ID == finding.ID(finding.ValueIgnored, key)) {
				stranded[key] = path
			}
		}
	}
	return stranded
}

// Overlay returns the values that carry out the moves. Each value is the release's own, and goes to a key that is new in the target.
func Overlay(c *evidence.Case, moves map[string]string) (map[string]any, error) {
	if len(moves) == 0 {
		return nil, errors.New("it names no value")
	}
	values, stranded, offered := userValues(c), Stranded(c), leaves(nil, c.TargetDefaults)
	var overlay map[string]any
	for _, from := range slices.Sorted(maps.Keys(moves)) {
		old, next := stranded[from], offered[moves[from]]
		switch {
		case old == nil:
			return nil, errors.New("a value that it moves does not block the plan")
		case next == nil || has(c.InstalledDefaults, next):
			return nil, fmt.Errorf("the new key of %s is not one that the target chart adds", from)
		case has(values, next) || has(overlay, next):
			return nil, fmt.Errorf("the new key of %s is set already", from)
		case sourceKey.MatchString(moves[from]) && !sourceKey.MatchString(from):
			return nil, fmt.Errorf("%s would come to name a source", from)
		case !alike(at(values, old), at(c.TargetDefaults, next)):
			return nil, fmt.Errorf("the new key of %s takes another type of value", from)
		}
		overlay = profile.Layered(profile.Layered(overlay, nested(old, nil)), nested(next, at(values, old)))
	}
	return overlay, nil
}

func userValues(c *evidence.Case) map[string]any {
	return release.Overlay(nil, c.Plan.From.Revision.Values, c.Profile.Values)
}

// leaves keeps each key's path, since a name may itself hold dots.
func leaves(prefix []string, values map[string]any) map[string][]string {
	all := map[string][]string{}
	for name, value := range values {
		path := append(slices.Clip(prefix), name)
		if inner, ok := value.(map[string]any); ok && len(inner) > 0 {
			maps.Copy(all, leaves(path, inner))
		} else {
			all[strings.Join(path, ".")] = path
		}
	}
	return all
}

func at(values map[string]any, path []string) any {
	if inner, ok := values[path[0]].(map[string]any); len(path) > 1 && ok {
		return at(inner, path[1:])
	} else if len(path) > 1 {
		return nil
	}
	return values[path[0]]
}

func has(values map[string]any, path []string) bool { return at(values, path) != nil }

func nested(path []string, value any) map[string]any {
	if len(path) > 1 {
		value = nested(path[1:], value)
	}
	return map[string]any{path[0]: value}
}

// alike lets a default that is null or empty stand for any type, as charts do.
func alike(value, model any) bool {
	number := func(v any) bool { return reflect.ValueOf(v).CanInt() || reflect.ValueOf(v).CanFloat() }
	return model == nil || model == "" || reflect.TypeOf(value) == reflect.TypeOf(model) || number(value) && number(model)
}
