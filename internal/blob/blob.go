// Package blob keeps byte streams of any length in Secrets, one chunk each.
package blob

import (
	"bytes"
	"context"
	"io"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/home"
	"belay/internal/kube"
)

const (
	// ChunkSize stays under the 1 MiB that a Secret may hold.
	ChunkSize = 900 << 10
	// NameLabel holds the blob's name on each of its chunks.
	NameLabel = "belay/blob"

	secretType = corev1.SecretType("belay/chunk")
	dataKey    = "chunk"
	// lastKey is in the data of a blob's last chunk alone.
	lastKey = "last"
)

// Store holds blobs in one namespace. A blob's name must be a DNS label.
type Store struct {
	Client    *kube.Client
	Namespace string
}

// Write stores the stream under a name, over any earlier or partial blob of that name, and returns its length.
func (s Store) Write(ctx context.Context, name string, labels map[string]string, content io.Reader) (int64, error) {
	all := map[string]string{NameLabel: name}
	maps.Copy(all, labels)
	var written int64
	for index := 0; ; index++ {
		var chunk bytes.Buffer
		n, err := chunk.ReadFrom(io.LimitReader(content, ChunkSize))
		if err != nil {
			return written, err
		}
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: chunkName(name, index), Labels: all},
			Type:       secretType,
			Data:       map[string][]byte{dataKey: chunk.Bytes()},
		}
		last := n < ChunkSize
		if last {
			secret.Data[lastKey] = []byte("true")
		}
		if err := home.PutSecret(ctx, s.Client, s.Namespace, secret); err != nil {
			return written, err
		}
		if written += n; last {
			return written, nil
		}
	}
}

// Read streams a blob, a chunk at a time. A missing chunk is a not-found error from the reader.
func (s Store) Read(ctx context.Context, name string) io.Reader {
	index := 0
	return &reader{next: func() (*corev1.Secret, error) {
		index++
		return s.secrets().Get(ctx, chunkName(name, index-1))
	}}
}

// Delete removes every chunk of a blob.
func (s Store) Delete(ctx context.Context, name string) error {
	return s.DeleteLabelled(ctx, NameLabel+"="+name)
}

// DeleteLabelled removes the chunks that a label selector matches.
func (s Store) DeleteLabelled(ctx context.Context, selector string) error {
	chunks := kube.For[metav1.PartialObjectMetadata](s.Client, kube.Secrets, s.Namespace)
	return s.Client.Settle(ctx, func(ctx context.Context) error {
		return chunks.Each(ctx, kube.Selection{Labels: selector, Fields: "type=" + string(secretType)}, func(chunk *metav1.PartialObjectMetadata) error {
			return chunks.Delete(ctx, chunk.Name, metav1.DeleteOptions{})
		})
	})
}

func (s Store) secrets() kube.API[corev1.Secret] {
	return kube.For[corev1.Secret](s.Client, kube.Secrets, s.Namespace)
}

func chunkName(name string, index int) string { return name + "." + strconv.Itoa(index) }

type reader struct {
	next  func() (*corev1.Secret, error)
	chunk bytes.Reader
	last  bool
}

func (r *reader) Read(p []byte) (int, error) {
	for r.chunk.Len() == 0 && !r.last {
		secret, err := r.next()
		if err != nil {
			return 0, err
		}
		r.chunk.Reset(secret.Data[dataKey])
		_, r.last = secret.Data[lastKey]
	}
	return r.chunk.Read(p)
}
