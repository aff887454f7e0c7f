package stage

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"belay/internal/finding"
	"belay/internal/hook"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/step"
	"belay/internal/workload/pod"
)

// Save writes the record.
func (s *Session) Save(ctx context.Context) error { return s.Records.Save(ctx, s.Record) }

// Reach records a state with what showed it, and announces it.
func (s *Session) Reach(ctx context.Context, state record.State, evidence ...string) error {
	evidence = s.recordable(evidence)
	s.Record.Reach(state, evidence)
	slog.Info(fmt.Sprintf("%s: %s", state, strings.Join(evidence, "; ")))
	if err := s.Save(ctx); err != nil {
		return err
	}
	s.announce(ctx)
	return nil
}

// Corroborate adds evidence to the state that the run is in.
func (s *Session) Corroborate(evidence []string) { s.Record.Corroborate(s.recordable(evidence)) }

func (s *Session) recordable(evidence []string) []string {
	lines := s.Result.Secrets.Lines(evidence)
	for i, line := range lines {
		lines[i] = clipped(line)
	}
	return fitting(lines, evidenceRoom)
}

// Note adds findings to the record and the log.
func (s *Session) Note(findings ...finding.Finding) {
	findings = step.Redacted(s.Result.Secrets, findings)
	finding.Accept(findings, s.Profile.Accept)
	for i, f := range findings {
		findings[i].Message = clipped(f.Message)
		line := fmt.Sprintf("[%s] %s: %s", f.Severity, f.ID, f.Message)
		if f.Accepted {
			line += " Accepted."
		} else if f.Severity != finding.SeverityInfo {
			line += " Fix: " + f.Fix
		}
		if len(f.Examples) > 0 {
			line += fmt.Sprintf(" (%d in all: %s)", f.Count, strings.Join(f.Examples, ", "))
		}
		slog.Info(line)
	}
	// The gravest come first, so those that are left out do not change the verdict.
	s.Record.Findings = fitting(finding.Merge(s.Record.Findings, findings), findingsRoom)
}

// Keep adds pods' last lines and events to the record and the log.
func (s *Session) Keep(logs []pod.Log) {
	for _, log := range logs {
		log.Lines, log.Events = s.Result.Secrets.Lines(log.Lines), s.Result.Secrets.Lines(log.Events)
		slog.Info(log.String())
		s.Record.Logs = append(s.Record.Logs, log)
	}
	s.Record.Logs = fitting(s.Record.Logs, logsRoom)
}

// Intend records, before the first change is sent, that a rollback may have work to do.
func (s *Session) Intend(ctx context.Context) error {
	if s.Record.Wrote() {
		return nil
	}
	s.Record.FirstWrite = time.Now()
	return s.Save(ctx)
}

// Done reports whether the run has passed a point that it must not repeat.
func (s *Session) Done(key string) bool { return slices.Contains(s.Record.Journal, key) }

// MarkDone records that the run has passed such a point.
func (s *Session) MarkDone(ctx context.Context, key string) error {
	s.Record.Journal = append(s.Record.Journal, key)
	return s.Save(ctx)
}

// RunHooks runs one phase of the profile's lifecycle Jobs.
func (s *Session) RunHooks(ctx context.Context, phase string, hooks []profile.Hook) error {
	return hook.RunJobs(ctx, s.Cluster, s, s.Record.Run, phase, s.Record.Release.Namespace, hooks, s.Settings.Timeout)
}
