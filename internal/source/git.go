package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"belay/internal/fault"
	"belay/internal/web"
)

// remote is a conversation with a Git server, which begins with its list of references.
type remote struct {
	session transport.UploadPackSession
	*packp.AdvRefs
}

func dialGit(ctx context.Context, client web.Client, address string) (remote, error) {
	endpoint, err := transport.NewEndpoint(address)
	if err != nil {
		return remote{}, fault.BadInput("%s is not the URL of a Git repository", web.Redact(address))
	}
	return web.Retry(ctx, func() (remote, error) {
		session, err := githttp.NewClient(client.HTTP).NewUploadPackSession(endpoint, nil)
		if err != nil {
			return remote{}, err
		}
		references, err := session.AdvertisedReferencesContext(ctx)
		return remote{session, references}, explainGit(address, err)
	})
}

// explainGit leaves out the server's own text, which go-git puts in its errors.
func explainGit(address string, err error) error {
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	if refusal, ok := errors.AsType[*githttp.Err](err); ok {
		return web.Refusal(address, refusal.Response)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, transport.ErrAuthenticationRequired):
		return &web.StatusError{URL: address, Status: http.StatusUnauthorized}
	case errors.Is(err, transport.ErrAuthorizationFailed):
		return &web.StatusError{URL: address, Status: http.StatusForbidden}
	case errors.Is(err, transport.ErrRepositoryNotFound), errors.Is(err, transport.ErrEmptyRemoteRepository):
		return fault.BadInput("there is no Git repository at %s, or it is empty", web.Redact(address))
	}
	return web.Explain(address, err)
}

func gitTags(ctx context.Context, client web.Client, address, prefix string) ([]Version, error) {
	server, err := dialGit(ctx, client, address)
	if err != nil {
		return nil, err
	}
	var versions []Version
	for name := range server.References {
		if tag, ok := strings.CutPrefix(name, "refs/tags/"); ok {
			versions = append(versions, tagged(tag, prefix))
		}
	}
	return versions, nil
}

// resolve returns the object that a tag, a branch or a whole commit ID names. No ref means the default branch.
func (r remote) resolve(ref string) (plumbing.Hash, bool) {
	for _, name := range []string{"refs/tags/" + ref, "refs/heads/" + ref, ref} {
		if hash, found := r.References[name]; found {
			return hash, true
		}
	}
	if ref == "" && r.Head != nil {
		return *r.Head, true
	}
	return plumbing.NewHash(ref), plumbing.IsHash(ref)
}

// checkOut writes one commit's files, without its history, to a new folder under scratch.
func checkOut(ctx context.Context, client web.Client, at location, scratch string) (string, error) {
	server, err := dialGit(ctx, client, at.git)
	if err != nil {
		return "", err
	}
	hash, found := server.resolve(at.ref)
	if !found {
		return "", fault.BadInput("%s has no tag or branch %q", at.git, at.ref)
	}
	folder, err := os.MkdirTemp(scratch, "git-")
	if err != nil {
		return "", err
	}
	store := filesystem.NewStorage(osfs.New(filepath.Join(folder, "objects")), cache.NewObjectLRU(16*cache.MiByte))
	if _, err := web.Retry(ctx, func() (struct{}, error) { return struct{}{}, server.download(ctx, at.git, hash, store) }); err != nil {
		return "", err
	}
	files := filepath.Join(folder, "files")
	if err := writeCommit(store, hash, files); err != nil {
		return "", fmt.Errorf("checking out %s at %s: %w", at.git, at.ref, err)
	}
	return files, nil
}

var errCheckoutSize = fault.BadInput("the repository is larger than the limit of %d MiB", maxCheckout>>20)

func (r remote) download(ctx context.Context, address string, hash plumbing.Hash, store *filesystem.Storage) error {
	request := packp.NewUploadPackRequest()
	request.Wants, request.Depth = []plumbing.Hash{hash}, packp.DepthCommits(1)
	// Azure DevOps refuses a client without multi_ack, which makes no difference to one that has no objects yet.
	if err := errors.Join(request.Capabilities.Set(capability.Shallow), request.Capabilities.Set(capability.MultiACKDetailed)); err != nil {
		return err
	}
	response, err := r.session.UploadPack(ctx, request)
	if err != nil {
		return explainGit(address, err)
	}
	defer func() { _ = response.Close() }()
	pack := &io.LimitedReader{R: response, N: maxCheckout}
	err = packfile.UpdateObjectStorage(store, pack)
	if pack.N == 0 {
		return fmt.Errorf("%s: %w", address, errCheckoutSize)
	}
	return explainGit(address, err)
}

// writeCommit writes regular files alone: a link becomes a copy of the file in the repository that it points to.
func writeCommit(store *filesystem.Storage, hash plumbing.Hash, folder string) error {
	if tag, err := object.GetTag(store, hash); err == nil {
		hash = tag.Target
	}
	commit, err := object.GetCommit(store, hash)
	if err != nil {
		return err
	}
	files, err := commit.Files()
	if err != nil {
		return err
	}
	var size int64
	return files.ForEach(func(file *object.File) error {
		name := filepath.Join(folder, file.Name)
		if !filepath.IsLocal(file.Name) {
			return fmt.Errorf("the path %q leaves the repository", file.Name)
		}
		if file.Mode == filemode.Symlink {
			target, err := file.Contents()
			if err != nil {
				return err
			}
			if file, err = commit.File(path.Join(path.Dir(file.Name), target)); err != nil {
				return nil
			}
		}
		if size += file.Size; size > maxCheckout {
			return errCheckoutSize
		}
		contents, err := file.Contents()
		if err != nil {
			return err
		}
		return errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(contents), 0o600))
	})
}
