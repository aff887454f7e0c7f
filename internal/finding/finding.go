// Package finding describes what a step noticed, and sums it up in a verdict.
//
// The Kind constants in the kinds_*.go files, with their comments, are the source of docs/findings.md.
package finding

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// Kind names a cause. It is the part of an ID before the first colon.
type Kind string

// Severity says what a finding does to the run.
type Severity string

// A block stops the run, a warning asks for a look, and information needs nothing.
const (
	SeverityBlock Severity = "block"
	SeverityWarn  Severity = "warn"
	SeverityInfo  Severity = "info"
)

// MaxExamples bounds the objects that one finding names.
const MaxExamples = 10

// Finding is one cause, however many objects it touches. It never holds a stored value.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Object   string   `json:"object"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	Count    int      `json:"count,omitempty"`
	Examples []string `json:"examples,omitempty"`
	Accepted bool     `json:"accepted,omitempty"`
}

// Block makes a finding that stops the run. The subject keeps the ID stable and narrow, so that
// accepting one loss never accepts another: name the object or path, never a count or a time.
func Block(kind Kind, subject, object, message, fix string) Finding {
	return Finding{ID: ID(kind, subject), Severity: SeverityBlock, Object: object, Message: message, Fix: fix}
}

// Warn makes a finding that a person should look at.
func Warn(kind Kind, subject, object, message, fix string) Finding {
	return Finding{ID: ID(kind, subject), Severity: SeverityWarn, Object: object, Message: message, Fix: fix}
}

// Info makes a finding about something that Belay handles.
func Info(kind Kind, subject, object, message string) Finding {
	return Finding{ID: ID(kind, subject), Severity: SeverityInfo, Object: object, Message: message, Fix: noFix}
}

const noFix = "Nothing to do."

// HasFix reports whether the finding asks anything of its reader.
func (f Finding) HasFix() bool { return f.Fix != noFix }

// ID joins a kind and its subject into text that is safe in a comma-separated list.
func ID(kind Kind, subject string) string {
	if subject == "" {
		return string(kind)
	}
	return string(kind) + ":" + strings.Map(func(r rune) rune {
		if r == ',' || unicode.IsSpace(r) {
			return '_'
		}
		return r
	}, subject)
}

// Kind returns the cause that the ID names.
func (f Finding) Kind() Kind {
	kind, _, _ := strings.Cut(f.ID, ":")
	return Kind(kind)
}

// Touches counts one more affected object, and keeps the first few as examples.
func (f *Finding) Touches(object string) {
	f.Count++
	if len(f.Examples) < MaxExamples {
		f.Examples = append(f.Examples, object)
	}
}

// Merge returns the findings with one entry per ID, the latest winning, gravest first.
func Merge(lists ...[]Finding) []Finding {
	merged := []Finding{}
	position := map[string]int{}
	for _, f := range slices.Concat(lists...) {
		if at, seen := position[f.ID]; seen {
			merged[at] = f
			continue
		}
		position[f.ID] = len(merged)
		merged = append(merged, f)
	}
	order := []Severity{SeverityBlock, SeverityWarn, SeverityInfo}
	slices.SortFunc(merged, func(a, b Finding) int {
		return cmp.Or(slices.Index(order, a.Severity)-slices.Index(order, b.Severity), cmp.Compare(a.ID, b.ID))
	})
	return merged
}
