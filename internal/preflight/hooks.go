package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

func (c *Check) hooksThatRun() []release.Hook {
	before, after := release.Events(c.Run.Undoes != "")
	return slices.DeleteFunc(slices.Clone(c.Plan.To.Hooks), func(hook release.Hook) bool {
		return !slices.Contains(hook.Events, before) && !slices.Contains(hook.Events, after)
	})
}

// hookObjects names the chart's hooks, and judges the live objects that are in their way.
func (c *Check) hookObjects(ctx context.Context, set *change.Set) ([]finding.Finding, error) {
	var findings []finding.Finding
	for _, hook := range c.hooksThatRun() {
		name := kube.RefOf(hook.Object).String()
		findings = append(findings, finding.Info(finding.ChartHook, name, name,
			fmt.Sprintf("The chart runs %s at %s. A rollback does not undo what it does.", name, strings.Join(hook.Events, ", "))))
		live, err := c.Cluster.Find(ctx, kube.RefOf(hook.Object))
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", name, err)
		case live == nil:
		case !hook.Replaces():
			findings = append(findings, finding.Block(finding.WriteRefused, name, name,
				name+" exists, and the chart's hook of that name does not replace it, so the hook would fail.", "Delete it, if an earlier hook left it behind."))
		case change.HoldsData(live) && live.GetKind() != "Secret" || set.HoldsOthersData(live):
			findings = append(findings, finding.Block(finding.DataRemoved, name, name,
				name+" is a hook of the chart, so the upgrade would delete it, with what it holds, and make it again.",
				"Turn the hook off in the values. Accept this finding to have it deleted."))
		}
	}
	return findings, nil
}
