package main

import (
	"maps"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type kustomization struct {
	metav1.TypeMeta `json:",inline"`
	Resources       []string `json:"resources"`
	Transformers    []string `json:"transformers,omitempty"`
}

// defaultNamespace differs from a kustomization's namespace field in that it leaves the reader's Role where it is.
const defaultNamespace = `apiVersion: builtin
kind: NamespaceTransformer
metadata:
  name: default-namespace
  namespace: ` + homeNamespace + `
unsetOnly: true
`

// kustomizations makes one for each folder. That of tasks/ENGINE suits any namespace; that of pipelines/ENGINE is a whole installation.
func kustomizations(manifests []manifest) []manifest {
	folders := map[string][]string{}
	for _, m := range manifests {
		folders[path.Dir(m.path)] = append(folders[path.Dir(m.path)], path.Base(m.path))
	}
	var all []manifest
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		kind, engine := path.Dir(folder), path.Base(folder)
		k := &kustomization{
			TypeMeta:  metav1.TypeMeta{APIVersion: "kustomize.config.k8s.io/v1beta1", Kind: "Kustomization"},
			Resources: folders[folder],
		}
		if kind == "pipelines" {
			k.Resources = append([]string{"../../tasks/" + engine}, k.Resources...)
			k.Transformers = []string{defaultNamespace}
		}
		all = append(all, file(kind, engine, "kustomization", k))
	}
	return all
}
