// Package desk is where a rollout meets review or replan: Secrets in one namespace, which is all that their account can reach.
// The rollout leaves a briefing there, and answers questions for as long as the step runs.
package desk

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/agent/evidence"
	"belay/internal/blob"
	"belay/internal/kube"
)

const (
	deskLabel = "belay/desk"
	// abandonedAfter is far longer than a step may run.
	abandonedAfter = 24 * time.Hour
)

// Briefing is what a step starts from. The model's own key is the only credential in it.
type Briefing struct {
	Case *evidence.Case
	// ModelSecret is nil if the profile names none.
	ModelSecret map[string][]byte
	// ModelBarred says why the profile's model must not be asked.
	ModelBarred string
}

// Desk is one consultation's part of the namespace. Its name must be a DNS label.
type Desk struct {
	Client          *kube.Client
	Namespace, Name string
}

// Brief leaves the briefing, over any earlier one.
func (d Desk) Brief(ctx context.Context, briefing Briefing) error {
	packed, err := pack(briefing)
	if err == nil {
		_, err = d.blobs().Write(ctx, d.Name, map[string]string{deskLabel: d.Name}, bytes.NewReader(packed))
	}
	return err
}

// Briefing reads what Brief left.
func (d Desk) Briefing(ctx context.Context) (Briefing, error) {
	briefing, err := unpack[Briefing](d.blobs().Read(ctx, d.Name))
	if err != nil {
		return briefing, fmt.Errorf("reading the briefing %s/%s: %w", d.Namespace, d.Name, err)
	}
	return briefing, nil
}

// Clear removes the briefing and the questions, and also those that cancelled rollouts left long ago.
func (d Desk) Clear(ctx context.Context) error {
	secrets := kube.For[metav1.PartialObjectMetadata](d.Client, kube.Secrets, d.Namespace)
	return d.Client.Settle(ctx, func(ctx context.Context) error {
		return secrets.Each(ctx, kube.Selection{Labels: deskLabel}, func(secret *metav1.PartialObjectMetadata) error {
			if secret.Labels[deskLabel] != d.Name && time.Since(secret.CreationTimestamp.Time) < abandonedAfter {
				return nil
			}
			return secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{})
		})
	})
}

func (d Desk) blobs() blob.Store { return blob.Store{Client: d.Client, Namespace: d.Namespace} }

func (d Desk) secrets() kube.API[corev1.Secret] {
	return kube.For[corev1.Secret](d.Client, kube.Secrets, d.Namespace)
}

func pack[T any](value T) ([]byte, error) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(packer).Encode(value), packer.Close())
	return packed.Bytes(), err
}

func unpack[T any](packed io.Reader) (value T, err error) {
	plain, err := gzip.NewReader(packed)
	if err == nil {
		err = json.NewDecoder(plain).Decode(&value)
	}
	return value, err
}
