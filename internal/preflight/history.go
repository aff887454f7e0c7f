package preflight

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// abandonedAfter is three times Helm's default timeout. Helm leaves no other sign of whether its client is alive.
const abandonedAfter = 15 * time.Minute

// History checks that the release is in a state to be upgraded, and that its next revision can be stored.
func (c *Check) History(ctx context.Context, ledger release.Ledger, history release.History) ([]finding.Finding, error) {
	findings := judgeHistory(c.Run.Release, history, time.Now())
	name := c.Run.Release.String()
	if from, to := c.Run.Installed.Name, c.Run.Target.Name; from != to && c.Run.Undoes == "" {
		findings = append(findings, finding.Block(finding.ChartRenamed, from+">"+to, name,
			fmt.Sprintf("Release %s runs the chart %s, and the target is the chart %s.", name, from, to),
			"Name the right chart. If the chart was renamed, accept this finding."))
	}
	if c.ReadOnly {
		return findings, nil
	}
	dryRun := kube.Write{DryRun: true}
	err := ledger.Append(ctx, c.Plan.To.Revision, c.Run.Run, dryRun)
	if deployed, found := history.Deployed(); err == nil && found {
		err = ledger.SetStatus(ctx, deployed.Number, release.Superseded, "", dryRun)
	}
	switch {
	case err == nil, kube.Unreachable(err):
		return findings, err
	case apierrors.IsForbidden(err):
		return append(findings, finding.Block(finding.PermissionMissing, "Secret", name, err.Error(), "Grant that right to the account that Belay runs as.")), nil
	default:
		return append(findings, finding.Block(finding.RecordRefused, name, name,
			fmt.Sprintf("The next revision of %s cannot be stored: %v.", name, err),
			"If it is too large, turn off parts of the chart that you do not use, or install its CRDs from a chart of their own.")), nil
	}
}

func judgeHistory(id release.ID, history release.History, now time.Time) []finding.Finding {
	var findings []finding.Finding
	name, head := id.String(), history.Head()
	subject := fmt.Sprintf("%s@%d", name, head.Number)
	if age := now.Sub(head.Modified).Round(time.Second); head.Status.Pending() || head.Status == release.Uninstalling {
		message := fmt.Sprintf("Revision %d of %s has been %s for %s.", head.Number, name, head.Status, age)
		if head.Status.Pending() && (head.Run != "" || age > abandonedAfter) {
			findings = append(findings, finding.Info(finding.ReleasePending, subject, name, message+" Its client is gone, so it will be marked failed."))
		} else {
			findings = append(findings, finding.Block(finding.ReleasePending, subject, name, message+" Helm may still be at work on it.",
				"Wait for it to end. If you know that its client is dead, accept this finding."))
		}
	}
	if _, deployed := history.Deployed(); !deployed && len(history) > 0 {
		findings = append(findings, finding.Block(finding.NoDeployedRevision, subject, name,
			fmt.Sprintf("No revision of %s is deployed, so none is known to have worked, and a rollback would return to revision %d.", name, head.Number),
			"Bring the release back with `helm rollback` first, or accept this finding."))
	}
	return findings
}
