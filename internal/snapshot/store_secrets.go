package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay/internal/blob"
	"belay/internal/fault"
)

const blobPrefix = "backup-"

type secretMedium struct {
	blobs    blob.Store
	limitMiB int
}

// put gathers the whole backup first, so that one past the limit never reaches etcd.
func (m secretMedium) put(ctx context.Context, name string, content io.Reader) error {
	var pieces net.Buffers
	for size := 0; ; {
		piece, err := io.ReadAll(io.LimitReader(content, blob.ChunkSize/4))
		if err != nil {
			return err
		}
		if len(piece) == 0 {
			break
		}
		if size += len(piece); size > m.limitMiB<<20 {
			return fault.Blocked("the backup is larger than the %d MiB, compressed, that Belay keeps in Secrets: "+
				"set backup.s3 or backup.folder in the profile, or raise backup.maxSizeMiB", m.limitMiB)
		}
		pieces = append(pieces, piece)
	}
	// Chunks that a killed attempt left must not mix with the new ones.
	if err := m.remove(ctx, name); err != nil {
		return err
	}
	if _, err := m.blobs.Write(ctx, blobPrefix+name, nil, &pieces); err != nil {
		return errors.Join(err, m.remove(ctx, name))
	}
	return nil
}

func (m secretMedium) get(ctx context.Context, name string) (io.ReadCloser, error) {
	return io.NopCloser(chunkReader{m.blobs.Read(ctx, blobPrefix+name)}), nil
}

func (m secretMedium) remove(ctx context.Context, name string) error {
	return m.blobs.Delete(ctx, blobPrefix+name)
}

func (m secretMedium) location(name string) string {
	return fmt.Sprintf("Secrets %s/%s%s.*", m.blobs.Namespace, blobPrefix, name)
}

type chunkReader struct{ io.Reader }

func (r chunkReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if apierrors.IsNotFound(err) {
		err = errNotFound
	}
	return n, err
}
