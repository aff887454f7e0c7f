package advice

import (
	"fmt"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/finding"
	"belay/internal/markdown"
)

const (
	mostSymptoms = 25
	mostBlocks   = 10
	longestLine  = 400
)

// Note writes the hand-over note in Markdown, from checked fallbacks. Tried lists what has been done about the failure so far.
// All untrusted text is indented, so that it is shown as it is.
func (a Advice) Note(c *evidence.Case, tried []string) string {
	r := c.Record
	var note strings.Builder
	section := func(title string, lines ...string) {
		if len(lines) > 0 {
			note.WriteString("\n## " + title + "\n\n" + markdown.Block(lines...) + "\n")
		}
	}
	fmt.Fprintf(&note, "# The upgrade of %s is on hold\n", r.Release)
	section("What happened", fmt.Sprintf("Run %s, from %s to %s, ended as %s.", r.Run, r.Installed.Version, r.Target.Version, r.State), standing(c))
	section("Cause", a.Causes())
	section("Evidence", clues(c)...)
	section("Tried already", tried...)
	note.WriteString("\n## What to do, in this order\n")
	for i, f := range a.Fallbacks {
		instruction, profile := fallback.Instruction(c, f)
		lines := []string{f.String() + "."}
		if f.Why != "" {
			lines = append(lines, "Why: "+f.Why)
		}
		if f.Quote != "" {
			lines = append(lines, "Evidence: "+f.Quote)
		}
		if lines = append(lines, instruction); profile != "" {
			lines = append(lines, "", strings.TrimSpace(profile))
		}
		author := "the rules"
		if f.ByModel {
			author = "the model"
		}
		fmt.Fprintf(&note, "\n### %d. %s, from %s\n\n%s\n", i+1, f.Kind, author, markdown.Block(lines...))
	}
	if a.Model != "" {
		section("Model", a.Model)
	}
	return note.String()
}

// PublicNote is the note as it may leave the cluster. Logs can hold secrets that Belay does not know,
// so it has none of their lines, and none of the texts that may repeat one: errors, causes, reasons and quotations.
func PublicNote(c *evidence.Case, fallbacks []fallback.Fallback, tried []string) string {
	quiet, r := *c, *c.Record
	quiet.Record, r.Logs, r.Steps = &r, nil, nil
	a := Advice{Cause: "The cause and the pods' logs stay in the cluster: see the rollout's log or journal."}
	for _, f := range fallbacks {
		f.Why, f.Quote = "", ""
		a.Fallbacks = append(a.Fallbacks, f)
	}
	return a.Note(&quiet, tried)
}

// Causes returns the rules' word on the cause, and the model's.
func (a Advice) Causes() string {
	if a.ModelCause == "" {
		return a.Cause
	}
	return a.Cause + "\nThe model says: " + a.ModelCause
}

func standing(c *evidence.Case) string {
	switch r := c.Record; {
	case !fallback.Settled(r):
		return fmt.Sprintf("The release is NOT known to be back at %s, and may not be working.", r.Installed.Version)
	case r.Wrote():
		return fmt.Sprintf("Version %s is back, and was seen to work.", r.Installed.Version)
	default:
		return "Nothing was changed."
	}
}

func clues(c *evidence.Case) []string {
	var lines []string
	for _, f := range c.Record.Findings {
		if f.Severity == finding.SeverityBlock && len(lines) < 2*mostBlocks {
			lines = append(lines, evidence.Clip(f.ID+": "+f.Message, 2*longestLine), "  Fix: "+evidence.Clip(f.Fix, longestLine))
		}
	}
	if c.Record.Verdict == finding.Blocked {
		return lines
	}
	symptoms := c.Symptoms()
	for i, line := range symptoms {
		// The first line is the step's error, and the last ones are a pod's last words.
		if i == 0 || i > len(symptoms)-mostSymptoms {
			lines = append(lines, evidence.Clip(line, longestLine))
		}
	}
	return lines
}
