package gitops

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"belay/internal/fault"
	"belay/internal/profile"
	"belay/internal/web"
)

const (
	maxReply  = 32 << 20
	maxFile   = 1 << 20 // As much as GitHub's contents API sends.
	mediaType = "application/vnd.github+json"
)

// provider is one repository on GitHub or Gitea, whose APIs differ little.
type provider struct {
	client web.Client
	gitea  bool
	// api is the API's address, and repository is owner/name.
	api, repository string
}

func (p provider) address() string { return p.api + "/repos/" + p.repository }

type branch struct{ name, commit string }

type file struct {
	path string
	// blob is empty if there is no such file.
	blob    string
	content []byte
}

type pull struct {
	Number      int
	Title, Body string
	URL         string `json:"html_url"`
	MergedAt    string `json:"merged_at"`
	Head, Base  struct {
		Ref, Label, SHA string
		Repo            struct{ ID int64 }
	}
}

func newProvider(settings profile.GitOps, login Login) (provider, error) {
	if err := settings.Validate(); err != nil {
		return provider{}, fault.BadInput("gitops: %w", err)
	}
	repository, _ := url.Parse(settings.Repository)
	parts := strings.Split(strings.TrimSuffix(strings.TrimRight(repository.EscapedPath(), "/"), ".git"), "/")
	if len(parts) < 3 {
		return provider{}, fault.BadInput("gitops: repository must end in owner/name")
	}
	if login.Token == "" {
		return provider{}, fault.BadInput("gitops: Secret %s has no key token", settings.Secret)
	}
	site, name := web.Origin(repository)+strings.Join(parts[:len(parts)-2], "/"), parts[len(parts)-2:]
	p := provider{gitea: settings.Provider == "gitea", repository: strings.Join(name, "/")}
	usual := site + "/api/v3"
	switch {
	case p.gitea:
		usual = site + "/api/v1"
	case site == "https://github.com":
		usual = "https://api.github.com"
	}
	api, err := url.Parse(cmp.Or(settings.API, usual))
	if err != nil {
		return provider{}, fault.BadInput("gitops: api is not a URL")
	}
	p.api = web.Origin(api) + strings.TrimRight(api.EscapedPath(), "/")
	p.client, err = web.New(web.Options{CA: login.CA, Logins: map[string]string{web.Origin(api): "Bearer " + login.Token}})
	return p, err
}

// get and write try once. The caller repeats all that it was doing, so that it looks again before it writes again.
func get[T any](ctx context.Context, p provider, path string) (T, error) {
	var result T
	reply, err := p.client.Send(ctx, web.Request{URL: p.address() + path, Accept: mediaType, Limit: maxReply})
	if err == nil && json.Unmarshal(reply.Body, &result) != nil {
		err = fault.BadInput("%s is not what was expected: check gitops.file, gitops.provider and gitops.api", web.Redact(p.address()+path))
	}
	return result, err
}

func write[T any](ctx context.Context, p provider, method, path string, body T) error {
	data, err := json.Marshal(body)
	if err == nil {
		_, err = p.client.Send(ctx, web.Request{Method: method, URL: p.address() + path, Accept: mediaType, JSON: data, Limit: maxReply})
	}
	if web.IsNotFound(err) {
		return fmt.Errorf("%w: the token may lack the right to write", err)
	}
	return err
}

func escape(path string) string { return (&url.URL{Path: path}).EscapedPath() }

// base returns the named branch, or the default one. It also takes up the present names of a repository or a branch
// that has moved: reads are redirected from the old ones, and filters and writes are not.
func (p *provider) base(ctx context.Context, name string) (branch, error) {
	repository, err := get[struct {
		Name    string `json:"full_name"`
		Default string `json:"default_branch"`
	}](ctx, *p, "")
	if web.IsNotFound(err) {
		return branch{}, fault.BadInput("%s does not exist, the token may not read it, or gitops.provider is wrong", p.address())
	}
	if err != nil {
		return branch{}, err
	}
	p.repository = cmp.Or(escape(repository.Name), p.repository)
	found, err := p.branch(ctx, cmp.Or(name, repository.Default))
	if web.IsNotFound(err) {
		return branch{}, fault.BadInput("there is no branch %s", found.name)
	}
	return found, err
}

func (p provider) branch(ctx context.Context, name string) (branch, error) {
	found, err := get[struct {
		Name   string
		Commit struct{ SHA, ID string }
	}](ctx, p, "/branches/"+escape(name))
	return branch{name: cmp.Or(found.Name, name), commit: cmp.Or(found.Commit.SHA, found.Commit.ID)}, err
}

func (p provider) createBranch(ctx context.Context, name, commit string) error {
	if p.gitea {
		return write(ctx, p, http.MethodPost, "/branches", map[string]string{"new_branch_name": name, "old_ref_name": commit})
	}
	return write(ctx, p, http.MethodPost, "/git/refs", map[string]string{"ref": "refs/heads/" + name, "sha": commit})
}

func (p provider) deleteBranch(ctx context.Context, name string) error {
	path := "/git/refs/heads/"
	if p.gitea {
		path = "/branches/"
	}
	_, err := p.client.Send(ctx, web.Request{Method: http.MethodDelete, URL: p.address() + path + escape(name), Accept: mediaType, Limit: maxReply})
	return err
}

func (p provider) file(ctx context.Context, path, ref string) (file, error) {
	found, err := get[struct {
		Type, SHA string
		Size      int
		Content   []byte
	}](ctx, p, "/contents/"+escape(path)+"?ref="+url.QueryEscape(ref))
	switch {
	case web.IsNotFound(err):
		return file{path: path}, nil
	case err != nil:
		return file{}, err
	case found.Type != "file":
		return file{}, fault.BadInput("it is a %s, not a file", found.Type)
	case found.Size > maxFile || found.Size != len(found.Content):
		return file{}, fault.BadInput("it is larger than the limit of %d MiB, or the provider does not send it whole", maxFile>>20)
	}
	return file{path: path, blob: found.SHA, content: found.Content}, nil
}

// commit replaces a file, provided that it is still as it was read.
func (p provider) commit(ctx context.Context, branch string, old file, content []byte, message string) error {
	method := http.MethodPut
	if p.gitea && old.blob == "" {
		method = http.MethodPost
	}
	return write(ctx, p, method, "/contents/"+escape(old.path), struct {
		Branch  string `json:"branch"`
		Message string `json:"message"`
		Content []byte `json:"content"`
		SHA     string `json:"sha,omitempty"`
	}{branch, message, content, old.blob})
}

// pulls returns the pull requests from one of the repository's own branches: all that are open, or the latest closed.
func (p provider) pulls(ctx context.Context, state, base, head string) ([]pull, error) {
	owner, _, _ := strings.Cut(p.repository, "/")
	query := url.Values{"state": {state}, "head": {owner + ":" + head}, "base": {base}, "per_page": {"100"}}
	if p.gitea { // It cannot filter by head.
		query = url.Values{"state": {state}, "sort": {"recentupdate"}, "limit": {"50"}}
	}
	var matching []pull
	pages := 0
	request := web.Request{URL: p.address() + "/pulls?" + query.Encode(), Accept: mediaType, Limit: maxReply}
	err := p.client.Pages(ctx, request, func(data []byte) (bool, error) {
		var page []pull
		if err := json.Unmarshal(data, &page); err != nil {
			return false, fmt.Errorf("reading the list of pull requests: %w", err)
		}
		for _, each := range page {
			// Once a branch is deleted, Gitea keeps its name in the label alone.
			if (strings.HasPrefix(each.Head.Ref, head) || strings.HasPrefix(each.Head.Label, head)) && each.Base.Ref == base && each.Head.Repo.ID == each.Base.Repo.ID {
				matching = append(matching, each)
			}
		}
		pages++
		return len(page) > 0 && (state == "open" || pages < 4), nil
	})
	return matching, err
}

func (p provider) openPull(ctx context.Context, base, head, title, body string) error {
	return write(ctx, p, http.MethodPost, "/pulls", map[string]string{"base": base, "head": head, "title": title, "body": body})
}

func (p provider) editPull(ctx context.Context, number int, title, body string) error {
	return write(ctx, p, http.MethodPatch, fmt.Sprintf("/pulls/%d", number), map[string]string{"title": title, "body": body})
}

func (p provider) closePull(ctx context.Context, number int, body string) error {
	return write(ctx, p, http.MethodPatch, fmt.Sprintf("/pulls/%d", number), map[string]string{"state": "closed", "body": body})
}
