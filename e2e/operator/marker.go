package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// marker stands for a data migration. A version leaves a ConfigMap behind, and others need it or cannot live with it.
type marker struct {
	writes, requires, refuses string
}

func (m marker) settle(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) error {
	if m.requires != "" {
		if _, err := configMaps.Get(ctx, m.requires, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("the data has not been migrated by an earlier version: %w", err)
		}
	}
	if m.refuses != "" {
		_, err := configMaps.Get(ctx, m.refuses, metav1.GetOptions{})
		if err == nil {
			return fmt.Errorf("a newer version has migrated the data (ConfigMap %s)", m.refuses)
		}
		if !apierrors.IsNotFound(err) {
			return err
		}
	}
	if m.writes != "" {
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: m.writes}}, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}
