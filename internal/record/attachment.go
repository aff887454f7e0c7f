package record

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"belay/internal/blob"
)

const attachedLabel = "belay/record"

// ErrNoAttachment means that the run has not made that part, or that retention has removed it.
var ErrNoAttachment = errors.New("not in the run record")

// Attachment is a part of a record that is too large for its Secret, kept as compressed JSON of type T.
type Attachment[T any] string

// Put stores the attachment. It counts only once the record is saved, so a kill leaves the earlier one whole.
func (a Attachment[T]) Put(ctx context.Context, s Store, r *Record, value *T) error {
	plain, err := json.Marshal(value)
	if err != nil {
		return err
	}
	sum := digest(plain)
	if r.Attachments[string(a)] == sum {
		return nil
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	packed := bytes.NewReader(encoder.EncodeAll(plain, nil))
	if _, err := s.blobs().Write(ctx, a.blobName(r, sum), map[string]string{attachedLabel: r.Name(), namespaceLabel: r.Release.Namespace}, packed); err != nil {
		return err
	}
	if r.Attachments == nil {
		r.Attachments = map[string]string{}
	}
	r.Attachments[string(a)] = sum
	return nil
}

// In reports whether the record has the attachment.
func (a Attachment[T]) In(r *Record) bool { return r.Attachments[string(a)] != "" }

// Get reads the attachment and checks it against its digest.
func (a Attachment[T]) Get(ctx context.Context, s Store, r *Record) (*T, error) {
	if !a.In(r) {
		return nil, fmt.Errorf("the %s of run %s is %w", a, r.Run, ErrNoAttachment)
	}
	sum := r.Attachments[string(a)]
	decoder, err := zstd.NewReader(s.blobs().Read(ctx, a.blobName(r, sum)), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	plain, err := io.ReadAll(decoder)
	if err == nil && digest(plain) != sum {
		err = errors.New("its digest is not the recorded one")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the %s of run %s: %w", a, r.Run, err)
	}
	value := new(T)
	return value, kjson.Unmarshal(plain, value)
}

func (a Attachment[T]) blobName(r *Record, sum string) string {
	return r.Name() + "-" + string(a) + "-" + sum[:8]
}

func (s Store) blobs() blob.Store { return blob.Store{Client: s.Client, Namespace: s.Namespace} }
