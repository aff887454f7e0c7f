package images

import (
	"context"
	"fmt"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"belay/internal/settings"
)

// parallel bounds the binaries in memory at once.
const parallel = 4

// Store puts a step's image somewhere, and returns its digest.
type Store func(ctx context.Context, step string, repository name.Repository) (v1.Hash, error)

// StoreAll stores every step's image, side by side, and returns their references under the registry, for Pin.
func StoreAll(ctx context.Context, registry string, plainHTTP bool, store Store) (map[string]name.Digest, error) {
	var mu sync.Mutex
	references := map[string]name.Digest{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, step := range settings.Steps() {
		group.Go(func() error {
			repository, err := Repository(registry, step.Name, plainHTTP)
			if err != nil {
				return err
			}
			digest, err := store(ctx, step.Name, repository)
			if err != nil {
				return fmt.Errorf("the image of %s: %w", step.Name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			references[step.Name] = repository.Digest(digest.String())
			return nil
		})
	}
	return references, group.Wait()
}
