package snapshot

import (
	"context"
	"errors"
	"io"

	"k8s.io/apimachinery/pkg/util/validation"

	"belay/internal/blob"
	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
)

// maxNameLength leaves room in a label for the prefix of a backup's Secrets.
const maxNameLength = validation.DNS1123LabelMaxLength - len(blobPrefix)

// fileSuffix ends the name of a backup outside the cluster.
const fileSuffix = ".jsonl.zst.age"

// errNotFound means that a store has no whole backup of that name.
var errNotFound = errors.New("it is missing, wholly or in part")

// Store is a place for backups.
type Store struct {
	medium
	// keys is nil for backups that stay in the cluster.
	keys *keys
}

// medium keeps named streams. Reading one that put did not finish gives errNotFound.
type medium interface {
	put(ctx context.Context, name string, content io.Reader) error
	get(ctx context.Context, name string) (io.ReadCloser, error)
	remove(ctx context.Context, name string) error
	location(name string) string
}

// SecretReader returns the data of a Secret that a profile names.
type SecretReader = func(ctx context.Context, name string) (map[string][]byte, error)

// OpenStore checks the settings and reads the Secrets that they name. It writes nothing.
// The namespace holds the default store and the default key, and must exist before Take.
func OpenStore(ctx context.Context, c *kube.Client, namespace string, settings profile.Backup, secrets SecretReader) (Store, error) {
	if err := settings.Validate(); err != nil {
		return Store{}, fault.BadInput("%w", err)
	}
	if settings.InSecrets() {
		return Store{medium: secretMedium{blobs: blob.Store{Client: c, Namespace: namespace}, limitMiB: settings.SizeLimitMiB()}}, nil
	}
	keys, err := openKeys(ctx, c, namespace, settings, secrets)
	if err != nil {
		return Store{}, err
	}
	if settings.Folder != "" {
		return Store{medium: folder(settings.Folder), keys: keys}, nil
	}
	bucket, err := openBucket(ctx, settings.S3, secrets)
	return Store{medium: bucket, keys: keys}, err
}

// save streams what produce writes into the store, and returns the SHA-256 of the stored bytes.
func (s Store) save(ctx context.Context, name string, produce func(io.Writer) error) (string, error) {
	content, pipe := io.Pipe()
	stored := make(chan error, 1)
	go func() {
		err := s.put(ctx, name, content)
		// A store that gives up stops the producer with the same error.
		content.CloseWithError(err)
		stored <- err
	}()
	sum := newChecksum()
	if err := s.encrypt(ctx, io.MultiWriter(pipe, sum), produce); err != nil {
		// Not err itself, which a store could take for the end of the stream.
		pipe.CloseWithError(errors.New("the backup was abandoned"))
		<-stored
		return "", err
	}
	_ = pipe.Close()
	return sum.String(), <-stored
}

func checkName(name string) error {
	if len(name) > maxNameLength || len(validation.IsDNS1123Label(name)) > 0 {
		return fault.BadInput("%q cannot name a backup: use up to %d lower-case letters, digits and hyphens", name, maxNameLength)
	}
	return nil
}
