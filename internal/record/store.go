package record

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/kube"
	"belay/internal/release"
)

const (
	// DataKey is where a record's Secret holds its JSON.
	DataKey = "record.json"

	secretType     = corev1.SecretType("belay/run")
	runLabel       = "belay/run"
	releaseLabel   = "belay/release"
	namespaceLabel = "belay/namespace"
	reservedLabel  = "belay/reserved"
	stateLabel     = "belay/state"
)

// Store holds the records of one cluster.
type Store struct {
	Client    *kube.Client
	Namespace string
}

// Name is the name of the record's Secret, and the start of the names of all that belongs to it.
func (r *Record) Name() string { return "belay-run-" + digest([]byte(r.Release.Key() + r.Run))[:20] }

// Prepare makes the store's namespace if it is absent.
func (s Store) Prepare(ctx context.Context) error {
	namespaces := kube.For[corev1.Namespace](s.Client, kube.Namespaces, "")
	return s.Client.Settle(ctx, func(ctx context.Context) error {
		live, err := namespaces.Find(ctx, s.Namespace)
		// An account that may not read namespaces can still work in one that exists.
		if apierrors.IsForbidden(err) {
			return nil
		}
		if live == nil && err == nil {
			_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}, kube.Write{})
		}
		return err
	})
}

// OfRun returns the records with a run ID. One engine run may upgrade several releases.
func (s Store) OfRun(ctx context.Context, run string) ([]*Record, error) {
	return s.list(ctx, runLabel+"="+runKey(run))
}

// OfRelease returns a release's records, newest first.
func (s Store) OfRelease(ctx context.Context, id release.ID) ([]*Record, error) {
	return s.list(ctx, selectRelease(id))
}

// Reserving returns the records that reserve a release.
func (s Store) Reserving(ctx context.Context, id release.ID) ([]*Record, error) {
	return s.list(ctx, selectRelease(id)+","+reservedLabel+"=true")
}

// All returns every record, newest first.
func (s Store) All(ctx context.Context) ([]*Record, error) { return s.list(ctx, runLabel) }

// Find returns one run's record of a release, or nil.
func (s Store) Find(ctx context.Context, run string, id release.ID) (*Record, error) {
	secret, err := s.secrets().Find(ctx, (&Record{Run: run, Release: id}).Name())
	if err != nil {
		return nil, fmt.Errorf("reading the run record: %w", err)
	}
	if secret == nil {
		return nil, nil
	}
	return fromSecret(secret)
}

func (s Store) list(ctx context.Context, labels string) ([]*Record, error) {
	var records []*Record
	err := s.secrets().Each(ctx, kube.Selection{Labels: labels, Fields: "type=" + string(secretType)}, func(secret *corev1.Secret) error {
		record, err := fromSecret(secret)
		records = append(records, record)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the run records: %w", err)
	}
	slices.SortFunc(records, func(a, b *Record) int { return b.Started.Compare(a.Started) })
	return records, nil
}

// Save writes a record, unless another process has changed it since it was read.
func (s Store) Save(ctx context.Context, r *Record) error {
	r.Format, r.Updated = Format, time.Now()
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name(), Annotations: map[string]string{kube.RunAnnotation: r.Run}, Labels: map[string]string{
			runLabel: runKey(r.Run), releaseLabel: r.Release.Name, namespaceLabel: r.Release.Namespace,
			reservedLabel: strconv.FormatBool(r.Reserved), stateLabel: string(r.State),
		}},
		Type: secretType,
		Data: map[string][]byte{DataKey: data},
	}
	r.sent = append(r.sent, digest(data))
	if err := s.Client.Settle(ctx, func(ctx context.Context) error { return s.write(ctx, r, secret) }); err != nil {
		return fmt.Errorf("saving the run record: %w", err)
	}
	return nil
}

// write looks first, unless it knows the Secret's version: an update on that condition replaces nothing unseen.
func (s Store) write(ctx context.Context, r *Record, secret *corev1.Secret) error {
	known := r.stored
	r.stored = nil
	if known != nil {
		if err := s.update(ctx, r, *known, secret); !apierrors.IsNotFound(err) {
			return err
		}
	}
	live, err := s.secrets().Find(ctx, secret.Name)
	switch {
	case err != nil:
	case live == nil:
		_, err = s.secrets().Create(ctx, secret, kube.Write{})
	case bytes.Equal(live.Data[DataKey], secret.Data[DataKey]):
	case !slices.Contains(r.sent, digest(live.Data[DataKey])):
		err = fmt.Errorf("another process has changed the record of run %s", r.Run)
	default:
		err = s.update(ctx, r, live.ObjectMeta, secret)
	}
	return err
}

func (s Store) update(ctx context.Context, r *Record, live metav1.ObjectMeta, secret *corev1.Secret) error {
	live.Labels = secret.Labels
	updated, err := s.secrets().Update(ctx, secret.Name, &corev1.Secret{ObjectMeta: live, Type: secret.Type, Data: secret.Data}, kube.Write{})
	if err == nil {
		r.stored = new(updated.ObjectMeta)
	}
	return err
}

// Delete removes a record and its attachments.
func (s Store) Delete(ctx context.Context, r *Record) error {
	if err := s.blobs().DeleteLabelled(ctx, attachedLabel+"="+r.Name()); err != nil {
		return err
	}
	return s.Client.Settle(ctx, func(ctx context.Context) error { return s.secrets().Delete(ctx, r.Name(), metav1.DeleteOptions{}) })
}

func fromSecret(secret *corev1.Secret) (*Record, error) {
	data := secret.Data[DataKey]
	var head struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &head); err == nil && head.Format > Format {
		return nil, fmt.Errorf("the record %s has format %d, and this Belay reads up to %d: use a newer Belay", secret.Name, head.Format, Format)
	}
	record := &Record{sent: []string{digest(data)}, stored: new(secret.ObjectMeta)}
	if err := json.Unmarshal(data, record); err != nil {
		return nil, fmt.Errorf("the record %s is damaged: %w", secret.Name, err)
	}
	return record, nil
}

func (s Store) secrets() kube.API[corev1.Secret] {
	return kube.For[corev1.Secret](s.Client, kube.Secrets, s.Namespace)
}

func selectRelease(id release.ID) string {
	return releaseLabel + "=" + id.Name + "," + namespaceLabel + "=" + id.Namespace
}

// runKey lets any text be a run ID, though a label's value is short and plain.
func runKey(run string) string { return digest([]byte(run))[:32] }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
