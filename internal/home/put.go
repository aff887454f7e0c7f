package home

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"belay/internal/kube"
)

// PutSecret creates a Secret, or replaces the data of the one that exists.
func PutSecret(ctx context.Context, c *kube.Client, namespace string, secret *corev1.Secret) error {
	secrets := kube.For[corev1.Secret](c, kube.Secrets, namespace)
	err := c.Settle(ctx, func(ctx context.Context) error {
		live, err := secrets.Find(ctx, secret.Name)
		switch {
		case err != nil:
		case live == nil:
			_, err = secrets.Create(ctx, secret, kube.Write{})
		case !maps.EqualFunc(live.Data, secret.Data, bytes.Equal):
			live.Data = secret.Data
			_, err = secrets.Update(ctx, live.Name, live, kube.Write{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("writing the Secret %s/%s: %w", namespace, secret.Name, err)
	}
	return nil
}
