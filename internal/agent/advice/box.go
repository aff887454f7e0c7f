package advice

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/record"
)

const (
	// DataKey is where a Secret holds advice, as JSON.
	DataKey = "advice.json"

	secretType = corev1.SecretType("belay/advice")
	stepLabel  = "belay/advice"
	// kept bounds the advice that nobody has collected.
	kept = 50
)

// Box is a namespace that holds advice, each in a Secret.
type Box struct {
	Client    *kube.Client
	Namespace string
}

// Name is the name of the Secret for one step's advice on one run.
func Name(step string, r *record.Record) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", r.Name(), r.Started.UTC()))
	return fmt.Sprintf("belay-%s-%x", step, sum[:10])
}

// Put stores advice, over any of that name.
func (b Box) Put(ctx context.Context, name string, a Advice, owners ...metav1.OwnerReference) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(a); err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{stepLabel: a.Step}, Annotations: map[string]string{kube.RunAnnotation: a.Run}, OwnerReferences: owners}
	return home.PutSecret(ctx, b.Client, b.Namespace, &corev1.Secret{ObjectMeta: meta, Type: secretType, Data: map[string][]byte{DataKey: data.Bytes()}})
}

// Get reads advice as it was handed in, unchecked.
func (b Box) Get(ctx context.Context, name string) (Advice, error) {
	var a Advice
	secret, err := kube.For[corev1.Secret](b.Client, kube.Secrets, b.Namespace).Get(ctx, name)
	if err == nil {
		err = json.Unmarshal(secret.Data[DataKey], &a)
	}
	if err == nil && a.Format != Format {
		err = fmt.Errorf("it has format %d, and this Belay reads %d", a.Format, Format)
	}
	if err != nil {
		return a, fmt.Errorf("reading the advice in %s/%s: %w", b.Namespace, name, err)
	}
	return a, nil
}

// Delete removes advice.
func (b Box) Delete(ctx context.Context, name string) error {
	return b.Client.Settle(ctx, func(ctx context.Context) error {
		return kube.For[corev1.Secret](b.Client, kube.Secrets, b.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
	})
}

// Prune removes all but the newest advice.
func (b Box) Prune(ctx context.Context) error {
	all, err := kube.For[metav1.PartialObjectMetadata](b.Client, kube.Secrets, b.Namespace).List(ctx, kube.Selection{Labels: stepLabel})
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b *metav1.PartialObjectMetadata) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	for _, old := range all[min(kept, len(all)):] {
		if err := b.Delete(ctx, old.Name); err != nil {
			return err
		}
	}
	return nil
}
