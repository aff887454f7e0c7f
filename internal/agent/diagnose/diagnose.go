// Package diagnose names the cause of a failed or blocked run, and proposes fallbacks, by rules. It does no I/O.
package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/settings"
)

// Diagnosis is what the rules make of a run.
type Diagnosis struct {
	Cause string
	// Fallbacks are in the order in which to try them, and have passed fallback.Check. The last is to hold.
	Fallbacks []fallback.Fallback
}

// A rule recognises one cause. It returns no cause if its proposals are only worth a try.
type rule func(*evidence.Case) (cause string, proposals []fallback.Fallback)

// Run applies the rules, the most telling first.
func Run(c *evidence.Case) Diagnosis {
	rules := []rule{environment, missingDependency, missedMigration, manualStep, brokenRelease}
	if c.Record.Verdict == finding.Blocked {
		rules = []rule{busy, oldDependency, renamedValues, tooFar, missingImage}
	} else if c.Interrupted() {
		rules = []rule{interrupted}
	}
	var d Diagnosis
	for _, apply := range rules {
		cause, proposals := apply(c)
		d.Cause = cmp.Or(d.Cause, cause)
		for _, proposal := range proposals {
			if f, err := fallback.Check(c, proposal); err == nil && !d.Has(f) {
				d.Fallbacks = append(d.Fallbacks, f)
			}
		}
	}
	d.Cause = strings.TrimSpace(cmp.Or(d.Cause, unrecognised(c)) + " " + unsettled(c.Record))
	d.Fallbacks = append(d.Fallbacks, fallback.Fallback{Kind: fallback.Hold})
	return d
}

// Has reports whether the diagnosis proposes that already.
func (d Diagnosis) Has(f fallback.Fallback) bool {
	return slices.ContainsFunc(d.Fallbacks, func(other fallback.Fallback) bool { return other.String() == f.String() })
}

func unrecognised(c *evidence.Case) string {
	var ids []string
	for _, f := range blocks(c) {
		ids = append(ids, f.ID)
	}
	if len(ids) > 0 {
		return "The plan is blocked by " + strings.Join(ids, ", ") + "."
	}
	step, _ := c.Failure()
	return fmt.Sprintf("The step %s failed, for a reason that Belay does not recognise: %q", cmp.Or(step, "after plan"), lastComplaint(c))
}

func unsettled(r *record.Record) string {
	if fallback.Settled(r) {
		return ""
	}
	if rollback := r.Step(settings.Rollback.Name); rollback != nil && rollback.Error != "" {
		return "The rollback failed too: " + evidence.Clip(rollback.Error, longestQuote)
	}
	return "The run has not been rolled back."
}

const longestQuote = 400

var complaint = regexp.MustCompile(`(?i)error|fatal|panic|cannot|can't|unable|fail|invalid|denied|forbidden`)

// lastComplaint is the line that most likely says why: a pod's last complaint, or else the step's error.
func lastComplaint(c *evidence.Case) string {
	for _, log := range c.Record.Logs {
		for _, line := range slices.Backward(log.Lines) {
			if complaint.MatchString(line) {
				return evidence.Clip(line, longestQuote)
			}
		}
	}
	_, message := c.Failure()
	return evidence.Clip(message, longestQuote)
}

// blocks returns the blocking findings, of the given kinds if any are given.
func blocks(c *evidence.Case, kinds ...finding.Kind) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(c.Record.Findings), func(f finding.Finding) bool {
		return f.Severity != finding.SeverityBlock || len(kinds) > 0 && !slices.Contains(kinds, f.Kind())
	})
}
