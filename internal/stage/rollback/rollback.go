// Package rollback takes back what an unfinished run has written, from whatever point it reached.
package rollback

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"belay/internal/change"
	"belay/internal/crd"
	"belay/internal/crd/recheck"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/snapshot"
	"belay/internal/stage"
	"belay/internal/stage/converge"
)

// ErrOvertaken means that someone else has changed the release since, so that going back would undo their work too.
var ErrOvertaken = errors.New("someone else has changed the release since")

// policyLag is how long the API server may go on enforcing an admission policy that has been deleted.
const policyLag = 15 * time.Second

// Perform rolls back the session's run, whose release it must hold. It does nothing if the run wrote nothing.
func Perform(ctx context.Context, s *stage.Session) error {
	if !s.Record.Wrote() {
		return abandon(ctx, s)
	}
	return s.Perform(ctx, settings.Rollback, act)
}

// abandon frees the release. The backup goes too, since it would be stale if the run were taken up again.
func abandon(ctx context.Context, s *stage.Session) error {
	r := s.Record
	slog.Info(fmt.Sprintf("Run %s changed nothing: there is nothing to roll back", r.Run))
	if r.Step(settings.Backup.Name) == nil && !r.Ended.IsZero() {
		return nil
	}
	if r.Step(settings.Backup.Name) != nil {
		r.Backup = &snapshot.Receipt{Name: r.Name()}
		r.Steps = slices.DeleteFunc(r.Steps, func(step record.StepRun) bool { return step.Name == settings.Backup.Name && step.Error == "" })
		if err := s.DropBackup(ctx); err != nil {
			slog.Warn("The run's backup was not removed: " + err.Error())
			r.Backup = nil
		}
	}
	r.End()
	if r.State == record.Accepted || r.State == record.OutcomeUnknown {
		return s.Reach(ctx, record.Failed, "the run stopped before it had changed anything")
	}
	return s.Save(ctx)
}

func act(ctx context.Context, s *stage.Session) (err error) {
	r := s.Record
	history, err := s.Ledger().History(ctx)
	if err != nil {
		return err
	}
	head := history.Head()
	if head.Number != r.Head && head.Run != r.Run {
		r.End()
		return fmt.Errorf("run %s is not rolled back, because %w: it is at revision %d", r.Run, ErrOvertaken, head.Number)
	}
	plan, err := s.Plan(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			converge.Tidy(ctx, s, &plan.From)
			err = fmt.Errorf("rollback failed: %w", err)
		}
	}()
	store, err := s.BackupStore(ctx)
	if err != nil {
		return err
	}
	if err := profileHooks(ctx, s, "before-rollback", s.Profile.Hooks.BeforeRollback); err != nil {
		return err
	}
	back := wayBack{session: s, plan: plan, store: store}
	if head.Number == r.Head {
		err = back.crdsAlone(ctx)
	} else {
		err = back.whole(ctx)
	}
	if err == nil {
		err = RestoreValues(ctx, s, store, *r.Backup, plan, snapshot.Options{})
	}
	if err == nil {
		err = profileHooks(ctx, s, "after-rollback", s.Profile.Hooks.AfterRollback)
	}
	if err != nil {
		return err
	}
	s.Note(recheck.Objects(ctx, s.Cluster, s.Transition(plan))...)
	report, err := converge.Prove(ctx, s, &plan.From, true, 0)
	if err != nil {
		return fmt.Errorf("version %s is back, but does not work: %w", r.Installed.Version, err)
	}
	r.End()
	r.Step(settings.Rollback.Name).Ended = time.Now()
	return s.Reach(ctx, record.RolledBack, append([]string{fmt.Sprintf("%s is back at version %s", r.Release, r.Installed.Version)}, report.Evidence...)...)
}

// RestoreValues puts back the values of custom resources that carrying out a plan destroyed. It completes the options.
func RestoreValues(ctx context.Context, s *stage.Session, store snapshot.Store, backup snapshot.Receipt, plan *record.Plan, options snapshot.Options) error {
	from, to := &plan.From, &plan.To
	options.Recreate, options.Concurrency = s.Settings.Recreate, s.Settings.Concurrency
	for i := range to.CRDs {
		options.Target = append(options.Target, &to.CRDs[i])
	}
	for _, object := range slices.Concat(from.Objects, to.Objects) {
		options.Skip = append(options.Skip, kube.RefOf(object))
	}
	report, err := snapshot.Restore(ctx, s.Cluster, store, backup, options)
	if options.Scope == snapshot.ValuesOnly {
		// What is left to do is for the full pass to report.
		report.Findings = slices.DeleteFunc(report.Findings, func(f finding.Finding) bool { return f.Kind() != finding.ValuesRestored })
	}
	s.Note(report.Findings...)
	report.Findings = nil
	if earlier := s.Result.Restored; earlier != nil && s.Record.Step(settings.Rollback.Name) == nil {
		// The full pass finds nothing to do for the objects that the first one mended.
		mended := min(max(earlier.Restored-report.Restored, 0), report.Untouched)
		report.Restored, report.Untouched = report.Restored+mended, report.Untouched-mended
	}
	s.Result.Restored = &report
	return err
}

type wayBack struct {
	session *stage.Session
	plan    *record.Plan
	store   snapshot.Store
}

// crdsAlone serves a run that stopped before it made a revision, and makes none.
func (w wayBack) crdsAlone(ctx context.Context) error {
	s := w.session
	if err := crd.Retreat(ctx, s.Cluster, s.Transition(w.plan)); err != nil {
		return err
	}
	report, err := crd.Restore(ctx, s.Cluster, s.Transition(w.plan))
	s.ReportCRDs(report)
	return err
}

func (w wayBack) whole(ctx context.Context) error {
	s, r, ledger := w.session, w.session.Record, w.session.Ledger()
	saved, err := snapshot.ReleaseObjects(ctx, w.store, *r.Backup)
	if err != nil {
		return err
	}
	s.Result.Secrets.AddObjects(saved)
	number := r.Target.Revision + 1
	if err := ledger.Append(ctx, w.plan.From.Revision.Following(&w.plan.From.Revision, number, true), r.Run, kube.Write{}); err != nil {
		return err
	}
	if err := ledger.Begin(ctx, number, r.Run); err != nil {
		return err
	}
	if err := w.objects(ctx, change.Backward(r, w.plan, saved)); err != nil {
		s.FailRevision(ctx, number, "Rollback", err)
		return err
	}
	if err := ledger.Deploy(ctx, number, fmt.Sprintf("Rollback to %d (Belay run %s)", r.Installed.Revision, r.Run)); err != nil {
		return err
	}
	// Helm would take a superseded revision for one that worked.
	return ledger.SetStatus(ctx, r.Target.Revision, release.Failed, "Rolled back by Belay run "+r.Run, kube.Write{})
}

func (w wayBack) objects(ctx context.Context, set *change.Set) error {
	s, from, transition := w.session, &w.plan.From, w.session.Transition(w.plan)
	// A policy that the upgrade added may forbid the way back.
	if _, err := set.Prune(ctx, s.Cluster, change.Gatekeeper); err != nil {
		return err
	}
	if err := chartHooks(ctx, s, release.PreRollback, from.Hooks); err != nil {
		return err
	}
	// Even if the CRDs cannot go back, the old workloads are better than broken ones.
	retreat := outlastingPolicies(ctx, func() error { return crd.Retreat(ctx, s.Cluster, transition) })
	if errors.Is(retreat, kube.ErrOutcomeUnknown) {
		return retreat
	}
	var restored crd.Report
	_, err := converge.Move{
		Set: set, Objects: from.Objects, Returning: true,
		Applied: func(context.Context, []kube.Ref) error { return nil },
		Alongside: func(ctx context.Context) error {
			return outlastingPolicies(ctx, func() (err error) {
				restored, err = crd.Restore(ctx, s.Cluster, transition)
				return err
			})
		},
	}.Do(ctx, s)
	s.ReportCRDs(restored)
	if err = errors.Join(retreat, err); err == nil {
		err = converge.Sweep(ctx, s, set, change.Passive)
	}
	if err != nil {
		return err
	}
	return chartHooks(ctx, s, release.PostRollback, from.Hooks)
}

func outlastingPolicies(ctx context.Context, write func() error) (err error) {
	// The poll's own error says only that time ran out, and the write's says why.
	_ = wait.PollUntilContextTimeout(ctx, 300*time.Millisecond, policyLag, true, func(context.Context) (bool, error) {
		err = write()
		return !change.Denied(err), nil
	})
	return err
}
