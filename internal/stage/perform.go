package stage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/lease"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/step"
)

// An engine kills a step soon after asking it to stop.
const lastWords = 4 * time.Second

// Act is the work of one step, on a session that holds the release.
type Act func(context.Context, *Session) error

// Continue runs a step that follows detect: it finds the run, waits for its turn, and acts unless the step is done.
func Continue(ctx context.Context, definition settings.Step, values settings.Stage, result *Result, act Act) error {
	s, err := Open(ctx, values, result)
	if err != nil {
		return err
	}
	defer s.Show()
	if s.Record, err = s.FindRecord(ctx, s.Settings.Run); err != nil {
		return err
	}
	if s.Record == nil {
		return fault.BadInput("run %s has no record in namespace %s: run detect first, with the same settings", s.Settings.Run, s.Records.Namespace)
	}
	s.Settings.PlanOnly = s.Record.PlanOnly
	if due, err := due(s.Record, definition); !due {
		return err
	}
	return s.Take(ctx, Turn{Release: s.Record.Release, Runs: []string{s.Record.Run}}, func(ctx context.Context) error {
		if err := s.Reload(ctx); err != nil {
			return err
		}
		return s.Advance(ctx, definition, act)
	})
}

// Reload reads the record again, since it may have changed while the step waited for its turn.
func (s *Session) Reload(ctx context.Context) error {
	fresh, err := s.Records.Find(ctx, s.Record.Run, s.Record.Release)
	if err != nil {
		return err
	}
	if fresh == nil {
		return fmt.Errorf("the record of run %s has been deleted", s.Record.Run)
	}
	s.Record = fresh
	return nil
}

// Advance performs one of the steps from plan to promote, if it is due.
func (s *Session) Advance(ctx context.Context, definition settings.Step, act Act) error {
	if due, err := due(s.Record, definition); !due {
		return err
	}
	return s.Perform(ctx, definition, func(ctx context.Context, s *Session) error {
		if !s.Record.Wrote() {
			if moved, err := s.overtaken(ctx); moved || err != nil {
				return err
			}
		}
		return act(ctx, s)
	})
}

// due reports whether a step has work to do. If it has none, the error says whether that is a refusal.
func due(r *record.Record, definition settings.Step) (bool, error) {
	steps := settings.Upgrade()
	previous := steps[slices.IndexFunc(steps, func(s settings.Step) bool { return s.Name == definition.Name })-1]
	planning := definition.Name == settings.Plan.Name
	switch {
	case r.State == record.UpToDate:
		slog.Info(fmt.Sprintf("Release %s is up to date: nothing to do", r.Release))
		return false, nil
	case r.Wrote() && r.Step(settings.Rollback.Name) != nil, r.UndoneBy != "":
		return false, fmt.Errorf("run %s has gone into rollback, and does not go forward again: start a new run", r.Run)
	case planning && r.Backup == nil && !r.Wrote():
		// Until something rests on it, a plan is made afresh, so that it sees what was mended or accepted.
		return true, nil
	case r.Done(definition.Name):
		slog.Info(fmt.Sprintf("Run %s finished %s at %s: nothing to do", r.Run, definition.Name, r.Step(definition.Name).Ended.UTC().Format(time.RFC3339)))
		return false, nil
	case r.State == record.Blocked && !r.Done(previous.Name):
		return false, fault.Blocked("run %s is blocked, so %s does nothing", r.Run, definition.Name)
	case r.PlanOnly:
		return false, fault.BadInput("run %s only plans: start a new run to upgrade", r.Run)
	case r.Wrote() && !r.Ended.IsZero():
		return false, fmt.Errorf("run %s has ended as %s: start a new run", r.Run, r.State)
	case !r.Done(previous.Name):
		return false, fault.BadInput("%s has not succeeded in run %s, and must come before %s", previous.Name, r.Run, definition.Name)
	}
	return true, nil
}

// overtaken ends a run whose release has changed since it began, before it writes anything.
func (s *Session) overtaken(ctx context.Context) (bool, error) {
	history, err := s.Ledger().History(ctx)
	head := history.Head()
	if err != nil || head.Number == s.Record.Head {
		return false, err
	}
	if head.Run != "" && head.Status == release.Deployed {
		winner, err := s.Records.Find(ctx, head.Run, s.Record.Release)
		if err != nil {
			return true, err
		}
		if winner != nil && winner.Done(settings.Promote.Name) && winner.Target.Digest == s.Record.Target.Digest &&
			winner.Attachments[string(record.UsedProfile)] == s.Record.Attachments[string(record.UsedProfile)] {
			s.Record.End()
			return true, s.Reach(ctx, record.UpToDate, fmt.Sprintf("run %s made the same upgrade meanwhile, as revision %d", winner.Run, head.Number))
		}
	}
	return true, fault.Blocked("release %s has gone from revision %d to %d since this run began: start a new run", s.Record.Release, s.Record.Head, head.Number)
}

// Perform notes in the record that a step has begun, acts, and notes how it ended.
func (s *Session) Perform(ctx context.Context, definition settings.Step, act Act) error {
	r := s.Record
	r.Begin(definition.Name)
	r.State, r.Ended = r.Highest(), time.Time{}
	r.Reserved = r.Reserved || definition.Name != settings.Plan.Name
	err := s.Save(ctx)
	if err == nil {
		err = act(ctx, s)
	}
	if err = s.classify(ctx, err); err != nil {
		s.fail(ctx, definition, err)
	}
	r.Step(definition.Name).Ended = time.Now()
	defer s.tell(ctx, definition)

	if err != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer cancel()
	}
	unsaved := s.Save(ctx)
	if unsaved != nil && err != nil {
		slog.Warn(unsaved.Error())
		if r.Wrote() && !errors.Is(unsaved, lease.ErrLost) && (kube.Unreachable(unsaved) || ctx.Err() != nil) {
			return unknown(err)
		}
		return err
	}
	return errors.Join(err, s.classify(ctx, unsaved))
}

// classify keeps an error's exit status true: once a run has written, it is neither blocked nor given bad input,
// and if it can no longer see the cluster it does not know how things stand.
func (s *Session) classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	switch status := step.ExitStatus(err); {
	case !s.Record.Wrote():
		return err
	case ctx.Err() == nil && (kube.Silent(err) || errors.Is(err, lease.ErrUnrenewed)):
		return unknown(err)
	case status == step.ExitBlocked || status == step.ExitBadInput:
		return errors.New(err.Error())
	}
	return err
}

func unknown(err error) error {
	if errors.Is(err, kube.ErrOutcomeUnknown) {
		return err
	}
	return fmt.Errorf("%w: %w", kube.ErrOutcomeUnknown, err)
}

func (s *Session) fail(ctx context.Context, definition settings.Step, err error) {
	message := clipped(s.Result.Secrets.Text(err.Error()))
	s.Record.Step(definition.Name).Error = message
	s.Record.Reach(step.StateOf(err), []string{definition.Name + ": " + message})
	if !s.Record.Wrote() {
		s.Record.End()
	}
	s.announce(ctx)
}
