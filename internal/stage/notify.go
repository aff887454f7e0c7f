package stage

import (
	"context"
	"slices"
	"strings"

	"belay/internal/notify"
	"belay/internal/record"
	"belay/internal/settings"
)

// tell notifies after a step that has ended the run, or has left it in need of a person.
// A failure is told by the rollback that follows it.
func (s *Session) tell(ctx context.Context, finished settings.Step) {
	switch r := s.Record; {
	case s.Settings.ReadOnly:
	case finished.Name == settings.Promote.Name && r.Done(finished.Name) && r.Undoes == "":
		s.Notify(ctx, notify.Promoted)
	case finished.Name == settings.Rollback.Name, slices.Contains([]record.State{record.Blocked, record.OutcomeUnknown}, r.State):
		s.Notify(ctx, string(r.State))
	}
}

// Notify tells the profile's webhook, if it has one, about the run.
func (s *Session) Notify(ctx context.Context, event string) {
	r := s.Record
	text := Describe(r) + "."
	for _, attempt := range r.Steps {
		if cause, _, _ := strings.Cut(attempt.Error, "\n"); cause != "" {
			text += " " + attempt.Name + ": " + cause + "."
		}
	}
	notify.Send(ctx, s.Home, s.Profile.Notify, notify.Message{
		Text: text, Event: event, Run: r.Run, Operator: r.Operator, Environment: r.Environment, From: r.Installed.Version, To: r.Target.Version,
	})
}
