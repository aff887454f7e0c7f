package gitops

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"belay/internal/markdown"
	"belay/internal/profile"
	"belay/internal/web"
)

// marked finds the version in a body. A withdrawn one's mark differs from a proposal's, so that it does not count as declined.
var marked = regexp.MustCompile(`<!-- belay (?:proposes|withdraws) (\S+) -->`)

const withdrawnMark = "<!-- belay withdraws "

// Objection says why a proposed version must not be merged, or returns nothing. Its words must hold no secret.
type Objection func(ctx context.Context, version string) (string, error)

// Withdraw closes the operator's open pull request if there is an objection to its version, which takes the place of the
// evidence in its body. It returns the address of what it closed, or nothing. It is safe to call again after any failure.
func Withdraw(ctx context.Context, settings profile.GitOps, login Login, operator string, objection Objection) (closed string, err error) {
	host, err := newProvider(settings, login)
	if err != nil {
		return "", err
	}
	branch := newProposer(host, settings, Change{Operator: operator}).branch
	left, err := settle(ctx, func(ctx context.Context) (Proposal, error) {
		base, err := host.base(ctx, settings.Branch)
		if err != nil {
			return Proposal{}, err
		}
		open, err := host.pulls(ctx, "open", base.name, branch)
		if err != nil || len(open) == 0 {
			return Proposal{State: Absent}, err
		}
		// Text that the body quotes comes before Belay's own mark.
		marks := marked.FindAllStringSubmatch(open[0].Body, -1)
		if marks == nil {
			return Proposal{State: Open}, nil
		}
		version := marks[len(marks)-1][1]
		reason, err := objection(ctx, version)
		if err != nil || reason == "" {
			return Proposal{State: Open}, err
		}
		closed = open[0].URL
		return Proposal{}, host.closePull(ctx, open[0].Number, fmt.Sprintf(
			"Belay has closed this pull request, because its evidence no longer holds:\n\n%s\n\nIt opens a new one once a version has been verified again. "+
				"Commits that you added here are not carried over. They stay on this branch, or on `%s` if Belay needs the name again.\n\n%s%s -->",
			markdown.Block(cut(reason, maxBody/2)), keptBranch(open[0]), withdrawnMark, version))
	})
	if err != nil {
		return "", fmt.Errorf("checking the pull request for %s in %s: %w", settings.File, web.Redact(settings.Repository), err)
	}
	if left.State != Absent {
		return "", nil
	}
	return closed, nil
}

func keptBranch(withdrawn pull) string {
	return fmt.Sprintf("%s-withdrawn-%d", withdrawn.Head.Ref, withdrawn.Number)
}

// keepWithdrawn copies a branch whose last pull request Belay closed, since no person chose to give up the commits on it.
func (p proposer) keepWithdrawn(ctx context.Context, existing branch, closed []pull) error {
	if len(closed) == 0 {
		return nil
	}
	last := newest(closed)
	if last.Head.Ref != p.branch || !strings.Contains(last.Body, withdrawnMark) {
		return nil
	}
	_, err := p.host.branch(ctx, keptBranch(last))
	if web.IsNotFound(err) {
		return p.host.createBranch(ctx, keptBranch(last), existing.commit)
	}
	return err
}
