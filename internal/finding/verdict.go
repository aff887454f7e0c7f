package finding

import "slices"

// Verdict sums up a plan.
type Verdict string

// The verdicts, from best to worst.
const (
	Routine Verdict = "routine"
	Risky   Verdict = "risky"
	Blocked Verdict = "blocked"
)

// Accept marks the findings with the given IDs. An accepted block becomes a warning, so the run stays risky.
func Accept(findings []Finding, ids []string) {
	for i, f := range findings {
		if f.Severity != SeverityInfo && slices.Contains(ids, f.ID) {
			findings[i].Severity, findings[i].Accepted = SeverityWarn, true
		}
	}
}

// Judge returns the verdict that the findings earn.
func Judge(findings []Finding) Verdict {
	verdict := Routine
	for _, f := range findings {
		switch f.Severity {
		case SeverityBlock:
			return Blocked
		case SeverityWarn:
			verdict = Risky
		case SeverityInfo:
		}
	}
	return verdict
}
