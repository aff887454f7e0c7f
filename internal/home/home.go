// Package home reads what users keep in Belay's own namespace: profiles, credentials and other clusters' kubeconfigs.
package home

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/redact"
)

const (
	// ProfileKey is where a ConfigMap with several keys holds the profile.
	ProfileKey = "profile.yaml"
	// KubeconfigKey is where a Secret with several keys holds a kubeconfig.
	KubeconfigKey = "kubeconfig"
)

// Home is Belay's namespace, in the cluster where the step runs.
type Home struct {
	Client    *kube.Client
	Namespace string
	// Secrets learns each credential that is read.
	Secrets *redact.Secrets
}

// Secret returns a Secret's data.
func (h Home) Secret(ctx context.Context, name string) (map[string][]byte, error) {
	secret, err := kube.For[corev1.Secret](h.Client, kube.Secrets, h.Namespace).Find(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("reading the Secret %s/%s: %w", h.Namespace, name, err)
	}
	if secret == nil {
		return nil, fault.BadInput("there is no Secret %s in namespace %s", name, h.Namespace)
	}
	for _, value := range secret.Data {
		h.Secrets.Add(string(value))
	}
	return secret.Data, nil
}

// Profile reads a profile from the operator's ConfigMap or from a file. With neither, it is empty.
func (h Home) Profile(ctx context.Context, operator, file string) (*profile.Profile, error) {
	switch {
	case operator != "" && file != "":
		return nil, fault.BadInput("set BELAY_OPERATOR or BELAY_PROFILE, not both")
	case file != "":
		return profileFile(file)
	case operator == "":
		return &profile.Profile{}, nil
	}
	configMap, err := kube.For[corev1.ConfigMap](h.Client, kube.ConfigMaps, h.Namespace).Find(ctx, operator)
	if err != nil {
		return nil, fmt.Errorf("reading the profile %s: %w", operator, err)
	}
	if configMap == nil {
		return nil, fault.BadInput("there is no profile %s: it is a ConfigMap of that name in namespace %s", operator, h.Namespace)
	}
	return ProfileIn(configMap)
}

// ProfileIn parses the profile that a ConfigMap holds.
func ProfileIn(configMap *corev1.ConfigMap) (*profile.Profile, error) {
	// kubectl puts a file that is not UTF-8 under binaryData.
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for key, text := range configMap.Data {
		files[key] = []byte(text)
	}
	data, err := onlyOrNamed(files, ProfileKey, "ConfigMap "+configMap.Name)
	if err != nil {
		return nil, err
	}
	return profile.Parse(data)
}

func profileFile(name string) (*profile.Profile, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fault.BadInput("profile: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, profile.MaxSize+1))
	if err != nil {
		return nil, fault.BadInput("profile: %w", err)
	}
	return profile.Parse(data)
}

// Cluster returns a client for the cluster whose kubeconfig a Secret holds, or with no name for the home cluster.
func (h Home) Cluster(ctx context.Context, kubeconfigSecret string) (*kube.Client, error) {
	if kubeconfigSecret == "" {
		return h.Client.Unfenced(), nil
	}
	files, err := h.Secret(ctx, kubeconfigSecret)
	if err != nil {
		return nil, err
	}
	data, err := onlyOrNamed(files, KubeconfigKey, "Secret "+kubeconfigSecret)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		return nil, fault.BadInput("the kubeconfig in the Secret %s: %w", kubeconfigSecret, err)
	}
	h.Secrets.Add(config.BearerToken)
	client, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	return client.WithPatience(h.Client.Patience), nil
}

func onlyOrNamed(files map[string][]byte, key, holder string) ([]byte, error) {
	keys := slices.Sorted(maps.Keys(files))
	if len(keys) == 1 {
		key = keys[0]
	}
	data, found := files[key]
	if !found {
		return nil, fault.BadInput("the %s needs one key, or one named %s; it has [%s]", holder, key, strings.Join(keys, " "))
	}
	return data, nil
}
