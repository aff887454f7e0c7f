// Package gitops proposes an upgrade as a pull request, on GitHub or Gitea, where Flux or Argo CD owns the release.
package gitops

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"belay/internal/fault"
	"belay/internal/profile"
	"belay/internal/web"
)

// Login is how the provider is trusted and logged in to.
type Login struct {
	Token string
	CA    []byte
}

// LoginOf reads the data of the Secret that the profile names.
func LoginOf(secret map[string][]byte) Login {
	return Login{Token: strings.TrimSpace(string(secret["token"])), CA: secret["ca.crt"]}
}

// Change is what to propose: a Version, or a Document.
type Change struct {
	Operator string
	// Version is written in place of the file's own. Give the source's spelling, since a tag must match exactly.
	Version string
	// Document is the file's whole content. The file need not exist.
	Document []byte
	// Title replaces the usual one.
	Title string
	// Body is Markdown, and is cut to what providers take. It must hold no secret.
	Body string
}

// State is where a proposal stands.
type State string

// The states of a proposal.
const (
	// Open means that a pull request holds the change.
	Open State = "open"
	// Current means that the base branch has the change already.
	Current State = "current"
	// Declined means that a person closed the pull request for this very change, so it is not opened again.
	Declined State = "declined"
	// Absent means that no pull request is open.
	Absent State = "absent"
)

// Proposal is what the provider showed after the last write.
type Proposal struct {
	State  State  `json:"state"`
	URL    string `json:"url,omitempty"`
	Number int    `json:"number,omitempty"`
	Branch string `json:"branch,omitempty"`
}

const (
	maxBody = 60_000 // GitHub refuses more than 65,536 characters.
	rounds  = 5
)

// Propose opens or updates the one pull request for an operator and a file. It looks before each write and after
// the last, so it is safe to call again after any failure.
func Propose(ctx context.Context, settings profile.GitOps, login Login, change Change) (Proposal, error) {
	host, err := newProvider(settings, login)
	if err != nil {
		return Proposal{}, err
	}
	proposal, err := settle(ctx, newProposer(host, settings, change).advance)
	if err != nil {
		return Proposal{}, fmt.Errorf("proposing a change to %s in %s: %w", settings.File, web.Redact(settings.Repository), err)
	}
	return proposal, nil
}

// settle repeats advance until it has nothing to write, which it shows by returning a State.
func settle(ctx context.Context, advance func(context.Context) (Proposal, error)) (proposal Proposal, err error) {
	for round := range rounds {
		proposal, err = web.Retry(ctx, func() (Proposal, error) { return advance(ctx) })
		if err == nil && proposal.State != "" {
			return proposal, nil
		}
		// The last request may have been a write that landed, and only another look can tell.
		if unsure := round < 2 && web.Unanswered(err); err != nil && !unsure && !isConflict(err) {
			break
		}
	}
	return Proposal{}, cmp.Or(err, errors.New("the provider accepts the writes, and does not show them"))
}

// isConflict reports whether a write met something that was not there when we looked.
func isConflict(err error) bool {
	refusal, ok := errors.AsType[*web.StatusError](err)
	return ok && (refusal.Status == http.StatusConflict || refusal.Status == http.StatusUnprocessableEntity)
}

type proposer struct {
	host     provider
	settings profile.GitOps
	change   Change
	branch   string
	// mark ends the body, and tells which change a pull request is for.
	mark string
}

var notInBranch = regexp.MustCompile(`[^\w-]+`)

func newProposer(host provider, settings profile.GitOps, change Change) proposer {
	title := fmt.Sprintf("Upgrade %s to %s", change.Operator, change.Version)
	if change.Document != nil {
		title = fmt.Sprintf("Update %s for %s", settings.File, change.Operator)
	}
	change.Title = cut(strings.Join(strings.Fields(cmp.Or(change.Title, title)), " "), 240)
	if len(change.Body) > maxBody {
		change.Body = cut(change.Body, maxBody) + "\n\nThe rest is in the run's report."
	}
	place := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %t", settings.Branch, settings.File, settings.Key, settings.Name, change.Document != nil))
	content := strings.Replace(strings.TrimPrefix(change.Version, "v"), "_", "+", 1)
	if change.Document != nil {
		content = fmt.Sprintf("%.8x", sha256.Sum256(change.Document))
	}
	mark := "<!-- belay proposes " + content + " -->"
	change.Body = strings.TrimSpace(change.Body + "\n\n" + mark)
	branch := fmt.Sprintf("belay/%s-%x", notInBranch.ReplaceAllString(change.Operator, "-"), place[:4])
	return proposer{host: host, settings: settings, change: change, branch: branch, mark: mark}
}

func cut(text string, length int) string {
	return strings.TrimSpace(strings.ToValidUTF8(text[:min(length, len(text))], ""))
}

// advance looks, and makes the writes that are due. It returns a State only if it wrote nothing.
func (p proposer) advance(ctx context.Context) (Proposal, error) {
	base, err := p.host.base(ctx, p.settings.Branch)
	if err != nil {
		return Proposal{}, err
	}
	original, wanted, err := p.read(ctx, base.commit)
	if err != nil {
		return Proposal{}, err
	}
	if bytes.Equal(original.content, wanted) {
		return Proposal{State: Current}, nil
	}
	if err := refuseDowngrade(original.content, p.settings, p.change); err != nil {
		return Proposal{}, err
	}
	open, err := p.host.pulls(ctx, "open", base.name, p.branch)
	if err != nil {
		return Proposal{}, err
	}
	if len(open) > 0 {
		p.branch = open[0].Head.Ref
		return p.update(ctx, open[0])
	}
	closed, err := p.host.pulls(ctx, "closed", base.name, p.branch)
	if err != nil {
		return Proposal{}, err
	}
	for _, pull := range closed {
		if pull.MergedAt == "" && strings.Contains(pull.Body, p.mark) {
			return Proposal{State: Declined, URL: pull.URL, Number: pull.Number}, nil
		}
	}
	// Some moments after a branch is deleted, Gitea closes every pull request from that name, a new one too.
	if p.host.gitea && len(closed) > 0 {
		p.branch += fmt.Sprintf("-%d", newest(closed).Number)
	}
	if err := p.prepareBranch(ctx, base, original, wanted, closed); err != nil {
		return Proposal{}, err
	}
	return Proposal{}, p.host.openPull(ctx, base.name, p.branch, p.change.Title, p.change.Body)
}

func newest(pulls []pull) pull {
	return slices.MaxFunc(pulls, func(a, b pull) int { return a.Number - b.Number })
}

// read returns the file at a commit or a branch, and what it should hold.
func (p proposer) read(ctx context.Context, ref string) (file, []byte, error) {
	found, err := p.host.file(ctx, p.settings.File, ref)
	switch {
	case err != nil || p.change.Document != nil:
		return found, p.change.Document, err
	case found.blob == "":
		return found, nil, fault.BadInput("there is no such file")
	}
	wanted, err := setVersion(found.content, p.settings, p.change.Version)
	return found, wanted, err
}

// update commits on top of an open pull request, so that what people have added to it stays.
func (p proposer) update(ctx context.Context, open pull) (Proposal, error) {
	proposed, wanted, err := p.read(ctx, p.branch)
	if err != nil {
		return Proposal{}, err
	}
	holdsChange := bytes.Equal(proposed.content, wanted)
	if holdsChange && open.Title == p.change.Title && plain(open.Body) == plain(p.change.Body) {
		return Proposal{State: Open, URL: open.URL, Number: open.Number, Branch: p.branch}, nil
	}
	if !holdsChange {
		if err := p.host.commit(ctx, p.branch, proposed, wanted, p.change.Title); err != nil {
			return Proposal{}, err
		}
	}
	return Proposal{}, p.host.editPull(ctx, open.Number, p.change.Title, p.change.Body)
}

func plain(body string) string { return strings.TrimSpace(strings.ReplaceAll(body, "\r\n", "\n")) }

// prepareBranch leaves the branch one commit ahead of the base. One that is left from an earlier pull request
// is made anew, because after a squash it would conflict with its own merged change.
func (p proposer) prepareBranch(ctx context.Context, base branch, original file, wanted []byte, closed []pull) error {
	existing, err := p.host.branch(ctx, p.branch)
	switch {
	case web.IsNotFound(err):
	case err != nil:
		return err
	case existing.commit == base.commit:
		return p.host.commit(ctx, p.branch, original, wanted, p.change.Title)
	default:
		proposed, err := p.host.file(ctx, p.settings.File, existing.commit)
		used := slices.ContainsFunc(closed, func(each pull) bool { return each.Head.SHA == existing.commit })
		if err != nil || !used && bytes.Equal(proposed.content, wanted) {
			return err
		}
		if err := p.keepWithdrawn(ctx, existing, closed); err != nil {
			return err
		}
		if err := p.host.deleteBranch(ctx, p.branch); err != nil {
			return err
		}
	}
	if err := p.host.createBranch(ctx, p.branch, base.commit); err != nil {
		return err
	}
	return p.host.commit(ctx, p.branch, original, wanted, p.change.Title)
}
