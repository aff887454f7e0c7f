package gitops

import (
	"context"
	"fmt"
	"strings"

	"belay/internal/fault"
	"belay/internal/profile"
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
		held, err := locate(found.content, settings)
		if err != nil {
			return "", err
		}
		return held.Value, nil
	})
	if err != nil {
		return "", fmt.Errorf("reading %s in %s: %w", settings.File, web.Redact(settings.Repository), err)
	}
	return strings.TrimPrefix(version, "v"), nil
}
