package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/agent/notes"
	"belay/internal/finding"
	"belay/internal/settings"
	"belay/internal/source"
)

// Review is the reading of an attempt's release notes against its cluster.
type Review struct {
	Consultation
	// Warnings are the IDs of the findings that it added.
	Warnings []string `json:"warnings,omitempty"`
}

// review can add warnings, and so make a routine plan risky. A routine plan with nothing alarming in its notes does not wait for it.
func (c *cluster) review(ctx, going context.Context, a *Attempt) error {
	if a.Review != nil || a.Approval != nil || a.Stage != "" {
		return nil
	}
	c.doubtFromReview(a)
	if a.Verdict == "" {
		return nil
	}
	r, err := c.session.Records.Find(ctx, a.Plan, c.release)
	if err != nil || r == nil {
		return err
	}
	published := evidence.Notes(ctx, c.origin, r)
	if err := c.noteMissing(ctx, a, published); err != nil {
		return err
	}
	if a.Verdict == finding.Routine && !notes.Alarming(published) {
		return nil
	}
	asked, given, err := c.consult(ctx, going, a, settings.Review, r, published)
	if err != nil {
		return err
	}
	review, added := &Review{Consultation: asked}, grave(given.Findings)
	if asked.Error != "" {
		added = []finding.Finding{finding.Warn(finding.ReviewFailed, "", c.release.String(),
			"The release notes needed a review, and none came back: "+asked.Error, "Read the notes yourself.")}
	}
	for _, f := range added {
		review.Warnings = append(review.Warnings, f.ID)
	}
	findings := finding.Merge(a.Findings, added)
	verdict := a.Verdict
	if len(added) > 0 {
		verdict = finding.Risky
	}
	text := fmt.Sprintf("after the review the plan is %s, with the new warnings [%s]. %s%s", verdict, strings.Join(review.Warnings, " "), asked.Model, asked.Error)
	return c.note(ctx, a, text, func() { a.Review, a.Verdict, a.Findings = review, verdict, findings })
}

// noteMissing keeps notes that could not be had from passing for harmless ones. They stop nothing.
func (c *cluster) noteMissing(ctx context.Context, a *Attempt, published []source.Note) error {
	var missing []string
	for _, note := range published {
		if note.Missing != "" {
			missing = append(missing, note.Missing)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return c.note(ctx, a, "some release notes could not be had: "+strings.Join(missing, "; "), func() {})
}

// doubtFromReview treats a stage that a review made risky like any risky stage, though its record knows nothing of that.
func (c *cluster) doubtFromReview(a *Attempt) {
	if a.Proof == nil {
		return
	}
	for _, before := range c.journal.attempts() {
		if before.Review == nil || len(before.Review.Warnings) == 0 || !source.Same(before.Version, a.Version) || !slices.Contains(a.Proof.Runs, before.Stage) {
			continue
		}
		doubt := fmt.Sprintf("its review in %s warned of %s", before.Environment, strings.Join(before.Review.Warnings, ", "))
		if !slices.Contains(a.Proof.Doubts, doubt) {
			c.journal.change(func() { a.Proof.Doubts = append(a.Proof.Doubts, doubt) })
		}
	}
}
