package gitops

import (
	"context"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"belay/internal/fault"
	"belay/internal/profile"
	"belay/internal/source"
	"belay/internal/web"
)

// Version returns the version that the file holds on the base branch, without a leading v.
func Version(ctx context.Context, settings profile.GitOps, login Login) (string, error) {
	host, err := newProvider(settings, login)
	if err != nil {
		return "", err
	}
	version, err := web.Retry(ctx, func() (string, error) {
		base, err := host.base(ctx, settings.Branch)
		if err != nil {
			return "", err
		}
		found, err := host.file(ctx, settings.File, base.commit)
		if err != nil {
			return "", err
		}
		if found.blob == "" {
			return "", fault.BadInput("there is no such file")
		}
		return exactVersion(found.content, settings)
	})
	if err != nil {
		return "", fmt.Errorf("reading %s in %s: %w", settings.File, web.Redact(settings.Repository), err)
	}
	return strings.TrimPrefix(version, "v"), nil
}

// exactVersion refuses a range, which does not say what runs. 1.2 is one too, unless it is a tag.
func exactVersion(content []byte, settings profile.GitOps) (string, error) {
	held, err := locate(content, settings)
	if err != nil {
		return "", err
	}
	if _, err := semver.NewVersion(held.Value); source.Exact(held.Value) || err == nil && strings.HasSuffix(held.key, "tag") {
		return held.Value, nil
	}
	return "", fault.BadInput("line %d has %q, which is not one exact version: write the version that runs, such as 1.2.3", held.Line, held.Value)
}
