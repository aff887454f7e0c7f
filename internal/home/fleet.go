package home

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
)

// ValuesKey is where a Secret with several keys holds Helm values.
const ValuesKey = "values.yaml"

// Fleet is every operator that has a profile, by name.
type Fleet struct {
	Profiles map[string]*profile.Profile
	// Unreadable says what is wrong with each profile that is not among Profiles.
	Unreadable map[string]error
}

// Fleet reads the ConfigMaps that have the key profile.yaml.
func (h Home) Fleet(ctx context.Context) (Fleet, error) {
	fleet := Fleet{Profiles: map[string]*profile.Profile{}, Unreadable: map[string]error{}}
	err := kube.For[corev1.ConfigMap](h.Client, kube.ConfigMaps, h.Namespace).Each(ctx, kube.Selection{}, func(configMap *corev1.ConfigMap) error {
		if _, text := configMap.Data[ProfileKey]; !text && configMap.BinaryData[ProfileKey] == nil {
			return nil
		}
		if p, err := ProfileIn(configMap); err != nil {
			fleet.Unreadable[configMap.Name] = err
		} else {
			fleet.Profiles[configMap.Name] = p
		}
		return nil
	})
	if err != nil {
		return fleet, fmt.Errorf("listing the profiles in namespace %s: %w", h.Namespace, err)
	}
	return fleet, nil
}

// Values reads Helm values from a Secret.
func (h Home) Values(ctx context.Context, name string) (map[string]any, error) {
	files, err := h.Secret(ctx, name)
	if err != nil {
		return nil, err
	}
	data, err := onlyOrNamed(files, ValuesKey, "Secret "+name)
	if err != nil {
		return nil, err
	}
	var values map[string]any
	if err := profile.Decode(data, &values); err != nil {
		return nil, fault.BadInput("the values in the Secret %s: %w", name, err)
	}
	return values, nil
}
