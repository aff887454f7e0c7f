package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

// mostFindings bounds those that an attempt carries.
const mostFindings = 30

func (c *cluster) begin(ctx context.Context, a *Attempt) error {
	a.Environment, a.Cluster, a.Started = c.environment.Name, c.secret, time.Now()
	return c.note(ctx, a, fmt.Sprintf("going from %s to %s, on the way to %s", a.From, a.Version, a.Goal), func() { c.journal.add(a) })
}

// perform takes an attempt from where it stands to its end. An error leaves it open, for a retry of the rollout.
func (c *cluster) perform(ctx, going context.Context, a *Attempt) error {
	parts := []func(ctx, going context.Context, a *Attempt) error{c.plan, c.judge, c.review}
	if c.environment.Proposed() {
		parts = append(parts, c.propose)
	} else {
		parts = append(parts, c.gate, c.upgrade)
	}
	for _, part := range parts {
		err := part(ctx, going, a)
		if errors.Is(err, errHalted) {
			return c.end(ctx, a, Halted, err.Error())
		}
		if err != nil || a.State != "" {
			return err
		}
	}
	return nil
}

// plan has the attempt planned against this cluster's own objects.
func (c *cluster) plan(ctx, going context.Context, a *Attempt) error {
	if a.Verdict != "" || !c.reachable() {
		return nil
	}
	if err := c.takeSlot(going); err != nil {
		return err
	}
	defer c.slots.Release(1)
	child := c.child(a, launch.PlanPipeline, "plan")
	if err := c.note(ctx, a, "planning in run "+child.Name, func() { a.Plan = child.Name }); err != nil {
		return err
	}
	r, ending, err := c.runChild(ctx, child)
	if err != nil {
		return err
	}
	if r == nil || r.Verdict == "" {
		state, reason := outcomeOf(r, ending)
		return c.end(ctx, a, state, reason)
	}
	findings := r.Findings
	if c.environment.Proposed() {
		// That Flux or Argo CD owns the release is the reason for the pull request.
		findings = slices.DeleteFunc(findings, func(f finding.Finding) bool { return f.Kind() == finding.ManagedElsewhere })
	}
	verdict := finding.Judge(findings)
	return c.note(ctx, a, fmt.Sprintf("plan %s of %s is %s", r.Fingerprint, r.Target.Digest, verdict), func() {
		a.Digest, a.Fingerprint, a.Verdict, a.Findings = r.Target.Digest, r.Fingerprint, verdict, grave(findings)
	})
}

// judge ends an attempt whose plan is blocked.
func (c *cluster) judge(ctx, _ context.Context, a *Attempt) error {
	if a.Verdict != finding.Blocked {
		return nil
	}
	var blocks []string
	for _, f := range a.Findings {
		if f.Severity == finding.SeverityBlock {
			blocks = append(blocks, fmt.Sprintf("%s (%s)", f.ID, f.Message))
		}
	}
	return c.end(ctx, a, record.Blocked, fmt.Sprintf("run %s found %s", a.Plan, strings.Join(blocks, ", ")))
}

// upgrade runs the stage, which plans again and refuses any plan but the one that has passed the gate.
func (c *cluster) upgrade(ctx, going context.Context, a *Attempt) error {
	child := c.child(a, launch.UpgradePipeline, "upgrade")
	child.Params["soak"] = firstSet(c.settings.Soak, c.environment.Soak)
	if a.gated() {
		child.Params["approved-plan"] = a.Fingerprint
	}
	if err := c.forgetUnborn(ctx, a, child); err != nil {
		return err
	}
	// A stage that an earlier pod began is seen to its end, whatever the time is by now.
	if a.Stage == "" {
		if admitted, err := c.admit(ctx, going, a); !admitted {
			return err
		}
	} else if err := c.takeSlot(ctx); err != nil {
		return err
	}
	defer c.slots.Release(1)
	if a.Stage == "" {
		if err := c.confirmProfile(ctx, a); err != nil || a.State != "" {
			return err
		}
		if err := c.confirmProof(ctx, a); err != nil || a.State != "" {
			return err
		}
		if err := c.note(ctx, a, "upgrading in run "+child.Name, func() { a.Stage = child.Name }); err != nil {
			return err
		}
	}
	r, ending, err := c.runChild(ctx, child)
	if err != nil {
		return err
	}
	if r != nil && r.Verdict != "" {
		c.journal.change(func() { a.Findings = grave(finding.Merge(a.Findings, r.Findings)) })
	}
	state, reason := outcomeOf(r, ending)
	return c.end(ctx, a, state, reason)
}

// forgetUnborn takes back a stage that an earlier pod noted and never started, so that it meets the window and the evidence of today.
func (c *cluster) forgetUnborn(ctx context.Context, a *Attempt, child launch.Child) error {
	if a.Stage == "" {
		return nil
	}
	exists, err := c.launcher.Exists(ctx, child)
	if err == nil && !exists {
		var r *record.Record
		r, err = c.session.Records.Find(ctx, child.Name, c.release)
		exists = r != nil
	}
	if err != nil {
		return lostTrack(child, err)
	}
	if exists {
		return nil
	}
	return c.note(ctx, a, "run "+child.Name+" never began", func() { a.Stage = "" })
}

func lostTrack(child launch.Child, err error) error {
	return launch.Unknown(fmt.Sprintf("what became of run %s is not known: %v", child.Name, err))
}

func (c *cluster) takeSlot(ctx context.Context) error {
	if c.slots.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// runChild returns the child's record, which is nil if it failed before opening one.
func (c *cluster) runChild(ctx context.Context, child launch.Child) (*record.Record, launch.Ending, error) {
	ending, err := c.launcher.Run(ctx, child)
	if err == nil {
		var r *record.Record
		if r, err = c.session.Records.Find(ctx, child.Name, c.release); err == nil {
			return r, ending, nil
		}
	}
	if child.Pipeline == launch.UpgradePipeline {
		err = lostTrack(child, err)
	}
	return nil, ending, err
}

// outcomeOf says how a child ended. The record is the truth, whatever the engine says.
func outcomeOf(r *record.Record, ending launch.Ending) (record.State, string) {
	cause := cmp.Or(ending.Error, "it ended without saying why")
	if r == nil {
		if ending.State == record.Blocked {
			return record.Blocked, cause
		}
		return record.Failed, cause
	}
	var failures []string
	for _, step := range r.Steps {
		if step.Error != "" {
			failures = append(failures, step.Name+": "+step.Error)
		}
	}
	cause = fmt.Sprintf("%s (run %s)", cmp.Or(strings.Join(failures, "; "), cause), r.Run)
	switch {
	case stands(r), r.State == record.UpToDate:
		return r.State, strings.Join(r.Ladder[len(r.Ladder)-1].Evidence, "; ")
	case r.State == record.RolledBack, r.State == record.Blocked:
		return r.State, cause
	case r.Wrote() && (r.State != record.Failed || r.Step(settings.Rollback.Name) == nil):
		return record.OutcomeUnknown, "it was neither promoted nor rolled back: " + cause
	}
	return record.Failed, cause
}

func (c *cluster) child(a *Attempt, pipeline, purpose string) launch.Child {
	name := c.nameOf(a, purpose)
	params := map[string]string{
		"run": name, "operator": c.name, "environment": a.Environment, "kubeconfig-secret": a.Cluster, "values-secret": a.ValuesSecret,
		"version": a.Version, "digest": a.Digest, "accept": strings.Join(c.settings.Accept, ","),
		"timeout": firstSet(c.settings.Timeout, c.environment.Timeout),
	}
	// Manifests without a version go by their digest alone.
	if _, err := semver.NewVersion(a.Version); err != nil {
		delete(params, "version")
	}
	if c.settings.Profile != "" {
		params["operator"], params["profile"] = "", c.settings.Profile
	}
	return launch.Child{Pipeline: pipeline, Name: name, Labels: labelsOf(c.name), Params: params}
}

// firstSet lets a setting win over the profile.
func firstSet(setting string, described *profile.Duration) string {
	if setting == "" && described != nil {
		return described.String()
	}
	return setting
}

// nameOf is the same in every pod of a rollout, and within the 63 characters that engines allow.
func (c *cluster) nameOf(a *Attempt, purpose string) string {
	words := []string{shortened(c.name, 24), shortened(a.Environment, 14), purpose, key(c.settings.Run, c.name, strconv.Itoa(a.Number))}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), "-")
}

func labelsOf(operator string) map[string]string {
	return map[string]string{launch.OperatorLabel: shortened(operator, 63)}
}

// note changes the attempt, and puts a line about it into the log and the audit trail, in one write.
func (c *cluster) note(ctx context.Context, a *Attempt, text string, change func()) error {
	return c.journal.note(ctx, a, fmt.Sprintf("%s in %s: %s", c.name, c.place(), text), change)
}

func (c *cluster) end(ctx context.Context, a *Attempt, state record.State, reason string) error {
	reason = clipped(c.home.Secrets.Text(reason))
	return c.note(ctx, a, fmt.Sprintf("%s is %s: %s", a.Version, state, reason), func() { a.State, a.Reason, a.Ended = state, reason, time.Now() })
}

func grave(findings []finding.Finding) []finding.Finding {
	findings = slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Severity == finding.SeverityInfo })
	return findings[:min(len(findings), mostFindings)]
}
