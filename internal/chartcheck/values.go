package chartcheck

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/finding"
	"belay/internal/helm"
)

// Each value costs a render or more. Past this many, those that the target's defaults still list are taken as read.
const mostValuesTried = 200

// key is the path of one value. A list is one value.
type key []string

func (k key) String() string { return strings.Join(k, ".") }

func (k key) in(values map[string]any) (any, bool) {
	value, found, _ := unstructured.NestedFieldNoCopy(values, k...)
	return value, found
}

// set returns the values with this one replaced, or removed if the replacement is nil. The original is not changed.
func (k key) set(values map[string]any, replacement any) map[string]any {
	changed := make(map[string]any, len(values))
	for name, value := range values {
		changed[name] = value
	}
	switch inner, _ := values[k[0]].(map[string]any); {
	case len(k) > 1:
		changed[k[0]] = k[1:].set(inner, replacement)
	case replacement == nil:
		delete(changed, k[0])
	default:
		changed[k[0]] = replacement
	}
	return changed
}

func keysOf(prefix key, values map[string]any) []key {
	var keys []key
	for name, value := range values {
		here := append(slices.Clip(prefix), name)
		if inner, nested := value.(map[string]any); nested {
			keys = append(keys, keysOf(here, inner)...)
		} else {
			keys = append(keys, here)
		}
	}
	return keys
}

// another returns a different value of the same type.
func another(value any) any {
	switch value := value.(type) {
	case bool:
		return !value
	case int64:
		return value + 1
	case float64:
		return value + 1
	case []any:
		return slices.Concat(value, []any{"other"})
	default:
		return fmt.Sprint(value, "-other")
	}
}

func (c *Check) ignoredValues(old *helm.Chart, installed, target *probe) ([]finding.Finding, error) {
	values := c.Plan.To.Revision.Values
	defaults, err := c.Target.Defaults()
	if err != nil {
		return nil, err
	}
	keys := keysOf(nil, values)
	if len(keys) > mostValuesTried {
		keys = slices.DeleteFunc(keys, func(k key) bool { _, listed := k.in(defaults); return listed })
	}
	unread, mattered := make([]bool, len(keys)), make([]bool, len(keys))
	var renders errgroup.Group
	renders.SetLimit(runtime.GOMAXPROCS(0))
	for i, k := range keys {
		renders.Go(func() error {
			value, _ := k.in(values)
			// Removing a value that equals the default changes nothing, though the chart reads it.
			unread[i] = !target.affectedBy(k.set(values, another(value))) && !target.affectedBy(k.set(values, nil))
			mattered[i] = unread[i] && c.shapedInstalled(k, old, installed, defaults)
			return nil
		})
	}
	_ = renders.Wait()

	var findings []finding.Finding
	for i, k := range keys {
		_, inProfile := k.in(c.ProfileValues)
		_, listed := k.in(defaults)
		if mattered[i] {
			findings = append(findings, c.ignored(k, old.OwnDefaults(), defaults))
		} else if unread[i] && !listed && (inProfile || c.belongsToSubchart(k)) {
			findings = append(findings, finding.Warn(finding.ValueIgnored, k.String(), "values."+k.String(),
				"The values set "+k.String()+", and the target chart does not read it.", "Check its spelling against the chart's values."))
		}
	}
	return findings, nil
}

// belongsToSubchart reports whether a key goes to a subchart that is installed. Helm stores none, so what it read is unknown.
func (c *Check) belongsToSubchart(k key) bool {
	return strings.Contains(c.Installed.Manifest, "/charts/"+k[0]+"/") && strings.Contains(c.Plan.To.Revision.Manifest, "/charts/"+k[0]+"/")
}

// shapedInstalled reports whether a value made a difference to the installed release.
func (c *Check) shapedInstalled(k key, old *helm.Chart, installed *probe, defaults map[string]any) bool {
	value, stored := k.in(c.Installed.Values)
	if !stored || c.switchedOff(k, installed) {
		return false
	}
	if installed != nil && installed.affectedBy(k.set(c.Installed.Values, nil)) {
		return true
	}
	if installed != nil && !strings.Contains(c.Installed.Manifest, "/charts/") {
		return false
	}
	oldDefault, wasListed := k.in(old.OwnDefaults())
	_, listed := k.in(defaults)
	text, isText := value.(string)
	return wasListed && !listed && fmt.Sprint(oldDefault) != fmt.Sprint(value) ||
		isText && strings.Contains(c.Installed.Manifest, text) && !strings.Contains(c.Plan.To.Revision.Manifest, text)
}

// switchedOff reports whether this run's own values leave the key without effect, even in the installed chart.
func (c *Check) switchedOff(k key, installed *probe) bool {
	if installed == nil || len(c.ProfileValues) == 0 {
		return false
	}
	revision := *c.Installed
	revision.Values = c.Plan.To.Revision.Values
	retuned, err := c.probe(installed.chart, &revision)
	return err == nil && installed.affectedBy(k.set(c.Installed.Values, nil)) && !retuned.affectedBy(k.set(revision.Values, nil))
}

func (c *Check) ignored(k key, oldDefaults, defaults map[string]any) finding.Finding {
	fix := "Find what replaces it in the release notes and set that in the profile's values, with " + k.String() + " set to null."
	if moved := key(Successor(k, oldDefaults, defaults)); moved != nil {
		if c.Plan.MovedValues == nil {
			c.Plan.MovedValues = map[string]string{}
		}
		c.Plan.MovedValues[k.String()] = moved.String()
		fix = fmt.Sprintf("It seems to have moved to %s. Set that in the profile's values, with %s set to null.", moved, k)
	}
	return finding.Block(finding.ValueIgnored, k.String(), "values."+k.String(),
		"The release sets "+k.String()+", which the installed chart reads and the target does not.", fix)
}

// Successor returns the path of the one new default whose name ends most like the key's, if there is one.
func Successor(k []string, oldDefaults, defaults map[string]any) []string {
	var best key
	bestScore, tied := 0, false
	for _, candidate := range keysOf(nil, defaults) {
		if _, existed := candidate.in(oldDefaults); existed {
			continue
		}
		switch score := sharedEnding(k, candidate); {
		case score > bestScore:
			best, bestScore, tied = candidate, score, false
		case score == bestScore:
			tied = true
		}
	}
	if tied {
		return nil
	}
	return best
}

// sharedEnding counts the letters that two keys end with, whatever their nesting, once they cover a whole last name.
func sharedEnding(a, b key) int {
	flat := func(parts ...string) string {
		return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(strings.Join(parts, "")))
	}
	first, second, shared := flat(a...), flat(b...), 0
	for shared < min(len(first), len(second)) && first[len(first)-1-shared] == second[len(second)-1-shared] {
		shared++
	}
	if shared < max(len(flat(a[len(a)-1])), len(flat(b[len(b)-1]))) {
		return 0
	}
	return shared
}
