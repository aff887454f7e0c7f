package crd_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/kube"
	"belay/internal/testcluster"
)

func upgrade(f *crdtest.Fixture, t crd.Transition) {
	require.NoError(f, only(crd.Expand(f.Context(), f.Client, t)))
	require.NoError(f, crd.Handover(f.Context(), f.Client, t))
	require.NoError(f, only(crd.Contract(f.Context(), f.Client, t)))
}

func rollBack(f *crdtest.Fixture, t crd.Transition) {
	require.NoError(f, crd.Retreat(f.Context(), f.Client, t))
	require.NoError(f, only(crd.Restore(f.Context(), f.Client, t)))
}

func TestAnUnchangedCRDGetsNoWrite(t *testing.T) {
	f := crdtest.New(t)
	def := f.Converter().For(f.Widgets("v1alpha1- "+counted, "v1* "+crdtest.Spec(`ratio: {type: number, default: 1.0}, op: {type: string, enum: ["<", "="]}`)))
	def.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	f.Install(def)
	f.PatchCRD("metadata: {labels: {team: a}}", kube.Write{FieldManager: "someone"})
	transition := f.To(def)
	f.Client = dyingAt(f.Client, 1)
	upgrade(f, transition)
	rollBack(f, transition)
}

func TestLabelsAndAnnotations(t *testing.T) {
	f := crdtest.New(t)
	old, next := f.Widgets(withLegacy), f.Widgets(withModern)
	old.Labels = map[string]string{"version": "1", "only": "old"}
	next.Labels = map[string]string{"version": "2", "app.kubernetes.io/managed-by": "Helm"}
	next.Annotations = map[string]string{"meta.helm.sh/release-name": "widget", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
	f.Install(old)
	f.PatchCRD("metadata: {labels: {team: a}}", kube.Write{FieldManager: "someone"})
	transition := f.To(next)

	upgrade(f, transition)
	assert.Equal(t, map[string]string{"version": "2", "team": "a", "app.kubernetes.io/managed-by": "Helm"}, f.Live().Labels)
	assert.Equal(t, map[string]string{"meta.helm.sh/release-name": "widget", "helm.sh/resource-policy": "keep", kube.RunAnnotation: transition.Run}, f.Live().Annotations)

	f.PatchCRD("metadata: {labels: {team: b}}", kube.Write{FieldManager: "someone"})
	rollBack(f, transition)
	assert.Equal(t, map[string]string{"version": "1", "only": "old", "team": "b"}, f.Live().Labels)
	assert.Equal(t, map[string]string{"helm.sh/resource-policy": "keep", kube.RunAnnotation: transition.Run}, f.Live().Annotations)
}

func TestCABundles(t *testing.T) {
	other, _, err := cert.GenerateSelfSignedCertKey("other.example.test", nil, nil)
	require.NoError(t, err)
	type bundles struct {
		shipped  []byte
		injected bool
	}
	cases := map[string]bundles{
		"none is shipped":           {nil, true},
		"a placeholder is shipped":  {[]byte("\n"), true},
		"a valid placeholder":       {other, true},
		"the chart rotates its own": {other, false},
	}
	crdtest.Each(t, cases, func(f *crdtest.Fixture, c bundles) {
		converter := f.Converter()
		old, next := converter.For(f.Widgets(withLegacy)), converter.For(f.Widgets(withModern))
		crd.Webhook(next).CABundle = c.shipped
		during, after := slices.Concat(converter.Bundle(), []byte("\n"), other), other
		if c.injected {
			crd.Webhook(old).CABundle, during, after = c.shipped, converter.Bundle(), converter.Bundle()
		}
		f.Install(old)
		if c.injected {
			f.PatchCRD("spec: {conversion: {webhook: {clientConfig: {caBundle: "+base64.StdEncoding.EncodeToString(during)+"}}}}", kube.Write{FieldManager: "injector"})
		}
		transition := f.To(next)
		require.NoError(f, only(crd.Expand(f.Context(), f.Client, transition)))
		require.NoError(f, crd.Handover(f.Context(), f.Client, transition))
		assert.Equal(f, during, crd.Webhook(f.Live()).CABundle)
		require.NoError(f, only(crd.Contract(f.Context(), f.Client, transition)))
		assert.Equal(f, after, crd.Webhook(f.Live()).CABundle)
		rollBack(f, transition)
		assert.Equal(f, converter.Bundle(), crd.Webhook(f.Live()).CABundle)

		transition = f.To(f.Widgets(withModern))
		transition.ServerSide = true
		upgrade(f, transition)
		assert.Nil(f, f.Live().Spec.Conversion.Webhook, "the injector's field goes with the webhook")
	})
}

func TestHelmCanStillWriteTheCRD(t *testing.T) {
	crdtest.Each(t, map[string]string{"helm3": "helm3", "helm4": "helm4"}, func(f *crdtest.Fixture, cli string) {
		namespace, dir, program := f.Cluster.Namespace(f), f.TempDir(), testcluster.Tool(f, cli)
		helm := func(args ...string) {
			output, err := exec.CommandContext(f.Context(), program, append(args, "--kubeconfig", f.Cluster.Kubeconfig, "-n", namespace)...).CombinedOutput()
			require.NoError(f, err, "%s", output)
		}
		define := func(n int, version string) *crd.CRD {
			def := f.Widgets(version)
			def.APIVersion, def.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
			def.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm", "version": fmt.Sprint(n)}
			def.Spec.Names.ShortNames = []string{fmt.Sprint("w", n)}
			return def
		}
		release := func(def *crd.CRD) {
			manifest, err := yaml.Marshal(def)
			require.NoError(f, err)
			require.NoError(f, os.MkdirAll(filepath.Join(dir, "templates"), 0o700))
			require.NoError(f, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: widget, version: 1.0.0}"), 0o600))
			require.NoError(f, os.WriteFile(filepath.Join(dir, "templates", "crd.yaml"), manifest, 0o600))
			helm("upgrade", "--install", "widget", dir)
		}

		release(define(1, withLegacy))
		transition := f.To(define(2, withModern))
		transition.ServerSide = cli == "helm4"
		upgrade(f, transition)
		release(define(3, "v1 "+counted))
		assert.Equal(f, "3", f.Live().Labels["version"])
		assert.Equal(f, "keep", f.Live().Annotations["helm.sh/resource-policy"])

		transition = f.To(define(4, withModern))
		transition.ServerSide = cli == "helm4"
		upgrade(f, transition)
		rollBack(f, transition)
		helm("rollback", "widget", "1")
		assert.Contains(f, crd.SchemaOf(f.Live(), "v1").Properties["spec"].Properties, "legacy")
	})
}
