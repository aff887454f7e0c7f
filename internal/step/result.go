package step

import (
	"os"
	"path/filepath"

	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/settings"
)

// Result is the part of standard output that every step shares.
type Result struct {
	Step     string            `json:"step"`
	Run      string            `json:"run"`
	State    record.State      `json:"state"`
	Findings []finding.Finding `json:"findings"`
	Error    string            `json:"error,omitempty"`

	// Secrets are masked in the log, the error and the findings.
	Secrets *redact.Secrets `json:"-"`
}

// Reporter is a pointer to a struct that embeds Result.
type Reporter[R any] interface {
	*R
	Common() *Result
	EngineResults() map[string]string
}

// Common returns the shared part.
func (r *Result) Common() *Result { return r }

// EngineResults returns the values of the files in settings.ResultNames.
func (r *Result) EngineResults() map[string]string {
	return map[string]string{"state": string(r.State)}
}

// StateOf returns the state in which an error leaves a run.
func StateOf(err error) record.State {
	switch ExitStatus(err) {
	case ExitOutcomeUnknown:
		return record.OutcomeUnknown
	case ExitBlocked:
		return record.Blocked
	default:
		return record.Failed
	}
}

// Redacted returns the findings, merged, with secrets masked in their text.
func Redacted(secrets *redact.Secrets, findings []finding.Finding) []finding.Finding {
	findings = finding.Merge(findings)
	for i, f := range findings {
		findings[i].Message, findings[i].Fix, findings[i].Examples = secrets.Text(f.Message), secrets.Text(f.Fix), secrets.Lines(f.Examples)
	}
	return findings
}

func (r *Result) conclude(err error) {
	r.Findings = Redacted(r.Secrets, r.Findings)
	if err == nil {
		return
	}
	r.Error, r.State = r.Secrets.Text(err.Error()), StateOf(err)
}

func writeResults(folder string, values map[string]string) error {
	if folder == "" {
		return nil
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for _, name := range settings.ResultNames {
		file := filepath.Join(folder, name)
		// The steps of a stage share the folder, and a step that knows less must not blank what an earlier one wrote.
		if _, err := os.Stat(file); err == nil && values[name] == "" {
			continue
		}
		// An engine's helper container, which may run as another user, reads these.
		if err := os.WriteFile(file, []byte(values[name]), 0o644); err != nil {
			return err
		}
	}
	return nil
}
