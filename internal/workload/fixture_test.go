package workload

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"belay/internal/finding"
	"belay/internal/profile"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.Unmarshal([]byte(text), value))
	return value
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	return &unstructured.Unstructured{Object: *parse[map[string]any](t, text)}
}

func policy(t *testing.T, text string) profile.RollingUpdate {
	t.Helper()
	return *parse[profile.RollingUpdate](t, "{"+text+"}")
}

// manifest is a workload named op. The spec is further keys in flow style.
func manifest(kind, namespace, version, spec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {name: op, namespace: %s}
spec: {selector: {matchLabels: {app: op}},
  template: {metadata: {labels: {app: op}}, spec: {containers: [{name: op, image: "registry.example/op:%s", readinessProbe: {httpGet: {path: /ready, port: 80}}}]}},
  %s}`, kind, namespace, version, spec)
}

func summarise(found []finding.Finding) []string {
	var lines []string
	for _, f := range found {
		lines = append(lines, fmt.Sprintf("%s %s", f.Severity, f.Kind()))
	}
	return lines
}
