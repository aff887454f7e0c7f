// Package preflight finds what would go wrong with a release's objects, before any is written. CRDs are crdcheck's.
package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/record"
)

const concurrency = 16

// Check holds what the checks look at.
type Check struct {
	Cluster *kube.Client
	Run     *record.Record
	Plan    *record.Plan
	// ReadOnly skips the dry runs.
	ReadOnly bool
	// Reshaped holds the kinds whose CRD this upgrade changes, so that today's schema says nothing about their objects.
	Reshaped []schema.GroupKind
}

// Objects checks every write and removal, and notes the deletions in the plan.
func (c *Check) Objects(ctx context.Context) ([]finding.Finding, error) {
	set := change.Forward(c.Run, c.Plan)
	decisions := make([]change.Decision, len(set.Pairs))
	removals := make([]change.Removal, len(set.Removals))
	err := inParallel(ctx, len(decisions)+len(removals), func(ctx context.Context, i int) (err error) {
		if i >= len(decisions) {
			removals[i-len(decisions)], err = set.Judge(ctx, c.Cluster, set.Removals[i-len(decisions)])
			return err
		}
		live, err := c.Cluster.Find(ctx, set.Pairs[i].Ref())
		if err == nil {
			decisions[i], err = set.Decide(set.Pairs[i], live)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", set.Pairs[i].Ref(), err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	c.Plan.Deletions = change.Foresee(removals)
	findings, err := c.hookObjects(ctx, set)
	if err != nil {
		return nil, err
	}
	for i, decision := range decisions {
		findings = append(findings, judgeLive(set, set.Pairs[i], decision)...)
	}
	controllers, err := c.controllers(ctx, decisions)
	if err != nil {
		return nil, err
	}
	refusals, err := c.dryRuns(ctx, set, decisions, removals)
	return slices.Concat(findings, controllers, refusals, judgeRemovals(removals), oneWayPolicies(decisions)), err
}

func inParallel(ctx context.Context, count int, work func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i := range count {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

// grouped folds the findings that share an ID into one that counts their objects.
func grouped(findings []finding.Finding) []finding.Finding {
	var groups []finding.Finding
	for _, f := range findings {
		at := slices.IndexFunc(groups, func(group finding.Finding) bool { return group.ID == f.ID })
		if at < 0 {
			at, groups = len(groups), append(groups, f)
		}
		groups[at].Touches(f.Object)
	}
	return groups
}

func listed(items []string) string {
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if extra := len(items) - finding.MaxExamples; extra > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:finding.MaxExamples], ", "), extra)
	}
	return strings.Join(items, ", ")
}
