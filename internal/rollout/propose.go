package rollout

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"belay/internal/gitops"
	"belay/internal/markdown"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/source"
)

func (o *operator) login(ctx context.Context, repository profile.GitOps) (gitops.Login, error) {
	secret, err := o.home.Secret(ctx, repository.Secret)
	return gitops.LoginOf(secret), err
}

// withdrawUndone closes a pull request whose version no longer stands in the environment before. It comes first in a rollout,
// which may never get as far as the pull request's environment. Its failure holds up no upgrade.
func (o *operator) withdrawUndone(ctx context.Context) {
	route := o.profile.Route()
	last := route[len(route)-1]
	if len(route) < 2 || !last.Proposed() {
		return
	}
	objection := func(ctx context.Context, version string) (string, error) {
		before, err := o.enter(ctx, route[len(route)-2], nil)
		if err != nil {
			return "", err
		}
		histories, err := before.histories(ctx)
		if err != nil {
			return "", err
		}
		if disproof := finalDisproof(histories, version); disproof != "" {
			return o.home.Secrets.Text(disproof), nil
		}
		behind, err := before.behind(ctx, version)
		return o.home.Secrets.Text(strings.Join(behind, "\n")), err
	}
	var closed string
	login, err := o.login(ctx, last.GitOps)
	if err == nil {
		closed, err = gitops.Withdraw(ctx, last.GitOps, login, o.name, objection)
	}
	if err != nil {
		slog.Warn(fmt.Sprintf("%s: a pull request whose version was undone may still be open: %v", o.name, err))
	} else if closed != "" {
		slog.Info(fmt.Sprintf("%s: closed the pull request %s, whose version no longer stands in %s", o.name, closed, route[len(route)-2].Name))
	}
}

// observeGit takes the version in Git for the installed one. Where the cluster can be seen, the next hop waits until it runs the last.
func (c *cluster) observeGit(ctx context.Context) (due bool, err error) {
	login, err := c.login(ctx, c.environment.GitOps)
	if err != nil {
		return false, err
	}
	if c.installed, err = gitops.Version(ctx, c.environment.GitOps, login); err != nil || !c.reachable() {
		return err == nil, err
	}
	found, err := c.look(ctx, c.session.Profile.Version)
	if err != nil {
		return false, err
	}
	if running := found.Installed.Version; !source.Same(running, c.installed) {
		c.held = fmt.Sprintf("Git has %s, and the cluster still runs %s", c.installed, running)
		c.installed = running
	}
	return c.held == "", nil
}

// propose hands the attempt over as a pull request. Merging it is the approval, and its failure rolls nothing back.
func (c *cluster) propose(ctx, _ context.Context, a *Attempt) error {
	if err := c.confirmProof(ctx, a); err != nil || a.State != "" {
		return err
	}
	login, err := c.login(ctx, c.environment.GitOps)
	if err != nil {
		return err
	}
	var histories []history
	if previous := c.environment.previous; previous != nil {
		if histories, err = previous.histories(ctx); err != nil {
			return err
		}
	}
	change := gitops.Change{Operator: c.name, Version: cmp.Or(a.Tag, a.Version), Body: c.home.Secrets.Text(describe(a, c.place(), histories))}
	proposal, err := gitops.Propose(ctx, c.environment.GitOps, login, change)
	if err != nil {
		return err
	}
	c.journal.change(func() { a.PullRequest = &proposal })
	switch proposal.State {
	case gitops.Declined:
		return c.end(ctx, a, Held, "a person closed the pull request "+proposal.URL)
	case gitops.Current:
		return c.end(ctx, a, Proposed, "the base branch has it already")
	default:
		return c.end(ctx, a, Proposed, proposal.URL)
	}
}

// describe writes a pull request's body. It names no run of this rollout's, so that an unchanged proposal is not edited again.
func describe(a *Attempt, place string, histories []history) string {
	body := fmt.Sprintf("Belay proposes to upgrade %s from `%s` to `%s`.\n", place, a.From, a.Version)
	if !source.Same(a.Version, a.Goal) {
		body += fmt.Sprintf("It is the next hop on the way to `%s`.\n", a.Goal)
	}
	if a.Digest != "" {
		body += fmt.Sprintf("\nDigest: `%s`\n", a.Digest)
	}
	if a.Proof != nil && len(a.Proof.Doubts) > 0 {
		body += section("Look closely", a.Proof.Doubts)
	}
	for _, h := range histories {
		for _, r := range h.runs {
			if slices.Contains(a.Proof.Runs, r.Run) {
				body += section("Evidence from "+h.place, ladder(r))
			}
		}
	}
	if a.Verdict == "" {
		return body + section("No plan", []string{"Belay has no access to this cluster, so its objects have not been checked."})
	}
	lines := []string{"The plan against this cluster's own objects is " + string(a.Verdict) + "."}
	for _, f := range a.Findings {
		lines = append(lines, fmt.Sprintf("[%s] %s: %s", f.Severity, f.ID, f.Message))
	}
	return body + section("Plan", lines)
}

// ladder leaves out failures on the way, whose words may quote a log.
func ladder(r *record.Record) []string {
	lines := []string{"Run " + r.Run}
	for _, rung := range r.Ladder {
		if slices.Contains([]record.State{record.Accepted, record.Applied, record.Converged, record.ServiceVerified}, rung.State) {
			lines = append(lines, fmt.Sprintf("%s %s: %s", stamp(rung.Time.UTC()), rung.State, strings.Join(rung.Evidence, "; ")))
		}
	}
	return lines
}

func section(title string, lines []string) string {
	return "\n### " + title + "\n\n" + markdown.Block(lines...) + "\n"
}
