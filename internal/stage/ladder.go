package stage

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/finding"
	"belay/internal/hook"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/step"
	"belay/internal/workload/pod"
)

// These keep a record within its Secret.
const (
	mostFindings = 300
	mostEvidence = 50
	mostLogs     = 10
	longestText  = 8 << 10
)

// Save writes the record.
func (s *Session) Save(ctx context.Context) error { return s.Records.Save(ctx, s.Record) }

// Reach records a state with what showed it, and announces it.
func (s *Session) Reach(ctx context.Context, state record.State, evidence ...string) error {
	evidence = s.Result.Secrets.Lines(evidence[:min(len(evidence), mostEvidence)])
	s.Record.Reach(state, evidence)
	slog.Info(fmt.Sprintf("%s: %s", state, strings.Join(evidence, "; ")))
	if err := s.Save(ctx); err != nil {
		return err
	}
	s.announce(ctx)
	return nil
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
	merged := finding.Merge(s.Record.Findings, findings)
	s.Record.Findings = merged[:min(len(merged), mostFindings)]
}

// Keep adds pods' last lines and events to the record and the log.
func (s *Session) Keep(logs []pod.Log) {
	for _, log := range logs {
		log.Lines, log.Events = s.Result.Secrets.Lines(log.Lines), s.Result.Secrets.Lines(log.Events)
		slog.Info(log.String())
		if len(s.Record.Logs) < mostLogs {
			s.Record.Logs = append(s.Record.Logs, log)
		}
	}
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

// announce emits the latest state as an Event: about the record until the run writes, and then about the release.
// The record is the truth, so an Event is sent once and may be lost.
func (s *Session) announce(ctx context.Context) {
	r := s.Record
	about := kube.Ref{APIVersion: "v1", Kind: "Secret", Namespace: s.Records.Namespace, Name: r.Name()}
	if r.Wrote() {
		about = s.Ledger().Ref(r.Target.Revision)
	}
	rung, kind, reason := r.Ladder[len(r.Ladder)-1], corev1.EventTypeNormal, "Belay"
	if slices.Contains([]record.State{record.Blocked, record.Failed, record.RolledBack, record.OutcomeUnknown}, rung.State) {
		kind = corev1.EventTypeWarning
	}
	for word := range strings.SplitSeq(string(rung.State), "-") {
		reason += strings.ToUpper(word[:1]) + word[1:]
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := kube.For[corev1.Event](s.Cluster, kube.Events, about.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: r.Name() + ".", Annotations: map[string]string{kube.RunAnnotation: r.Run}},
		InvolvedObject: corev1.ObjectReference{APIVersion: about.APIVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name},
		Type:           kind, Reason: reason, Source: corev1.EventSource{Component: kube.FieldManager},
		Message:        fmt.Sprintf("Run %s, %s, is %s: %.700s", r.Run, Describe(r), rung.State, strings.Join(rung.Evidence, "; ")),
		FirstTimestamp: metav1.NewTime(rung.Time), LastTimestamp: metav1.NewTime(rung.Time), Count: 1,
	}, kube.Write{})
	if err != nil {
		slog.Debug("No Event was emitted: " + err.Error())
	}
}

func clipped(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.ToValidUTF8(text[:longestText], "") + "…"
}
