package crdcheck_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/crdcheck"
	"belay/internal/kube"
)

var (
	counted    = spec("count: {type: integer}")
	replicated = spec("replicas: {type: integer}")
)

func TestFindingsAboutTheCRDItself(t *testing.T) {
	crdtest.Each(t, map[string]func(*crdtest.Fixture){
		"unchanged": func(f *crdtest.Fixture) {
			assert.Empty(f, check(f, f.To(f.Widgets("v1 "+counted)), crdcheck.Options{}))
		},
		"another scope": func(f *crdtest.Fixture) {
			target := f.Widgets("v1 " + counted)
			target.Spec.Scope = apiextensionsv1.ClusterScoped
			assert.Equal(f, []string{"block crd-immutable"}, serious(f, target))
		},
		"a rule that this server cannot compile": func(f *crdtest.Fixture) {
			target := f.Widgets("v1 " + spec(`count: {type: integer, x-kubernetes-validations: [{rule: "self.noSuchFunction()"}]}`))
			assert.Equal(f, []string{"block crd-refused"}, serious(f, target))
			assert.Equal(f, []string{"warn crd-dry-run-skipped"}, f.Serious(check(f, f.To(target), crdcheck.Options{ReadOnly: true})))
		},
		"a new CRD that is refused": func(f *crdtest.Fixture) {
			target := f.Widgets("v1 spec: {properties: {a: {type: string}}}")
			target.Name, target.Spec.Names = "gadgets."+f.Group, apiextensionsv1.CustomResourceDefinitionNames{Kind: "Gadget", Plural: "gadgets"}
			assert.Equal(f, []string{"block crd-refused:" + target.Name}, serious(f, target))
		},
		"a schema that is not structural": func(f *crdtest.Fixture) {
			assert.Contains(f, serious(f, f.Widgets("v1 spec: {$ref: elsewhere}")), "block crd-refused")
		},
		"the stored version is dropped": func(f *crdtest.Fixture) {
			assert.Equal(f, []string{"warn version-in-use:v1"}, serious(f, f.Widgets("v2 "+counted)))
		},
		"terminating": func(f *crdtest.Fixture) {
			hold := func(finalizers string) {
				_, err := f.Objects("v1").Patch(f.Context(), "w1", types.MergePatchType, []byte(`{"metadata":{"finalizers":`+finalizers+`}}`), kube.Write{})
				require.NoError(f, err)
			}
			hold(`["example.test/hold"]`)
			defer hold("null")
			require.NoError(f, f.CRDs().Delete(f.Context(), f.Name(), metav1.DeleteOptions{}))
			assert.Equal(f, []string{"block crd-terminating"}, serious(f, f.Widgets("v1 "+counted)))
		},
		"owned": func(f *crdtest.Fixture) {
			owner, err := kube.For[metav1.PartialObjectMetadata](f.Client, kube.Namespaces, "").Get(f.Context(), "default")
			require.NoError(f, err)
			f.PatchCRD("metadata: {ownerReferences: [{apiVersion: v1, kind: Namespace, name: default, uid: "+string(owner.UID)+"}]}", kube.Write{})
			assert.Empty(f, serious(f, f.Widgets("v1 "+counted)))
			assert.Equal(f, []string{"block crd-owned"}, serious(f, f.Widgets("v1 "+spec("count: {type: integer}, "+text))))
		},
		"only the new webhook can convert": func(f *crdtest.Fixture) {
			assert.Equal(f, []string{"block conversion-one-way", "warn version-in-use:v1"}, serious(f, f.Converter().For(f.Widgets("v2 "+replicated))))
			assert.Empty(f, serious(f, f.Converter().For(f.Widgets("v1 "+counted, "v2* "+replicated))))
		},
		"the conversion Service":      testConversionService,
		"a policy denies the rewrite": testDeniedRewrite,
	}, func(f *crdtest.Fixture, test func(*crdtest.Fixture)) {
		f.Install(f.Widgets("v1 " + counted))
		f.Apply("v1", "w1", "spec: {count: 1}")
		test(f)
	})
}

func testConversionService(f *crdtest.Fixture) {
	namespace := f.Cluster.Namespace(f)
	target := f.Converter().For(f.Widgets("v1* "+counted, "v2 "+replicated))
	*crd.Webhook(target) = apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: namespace, Name: "widget"}}
	service := func(name string, port int) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: f.YAML(fmt.Sprintf(`{apiVersion: v1, kind: Service, spec: {ports: [{port: %d}]},
  metadata: {namespace: %s, name: %s}}`, port, namespace, name))}
	}
	var installed []*unstructured.Unstructured
	rendering := func(objects ...*unstructured.Unstructured) []string {
		return f.Serious(check(f, f.To(target), crdcheck.Options{Rendered: objects, Installed: installed}))
	}
	unreachable := []string{"block conversion-unreachable"}
	assert.Equal(f, unreachable, rendering())
	assert.Equal(f, unreachable, rendering(service("widget", 8443)))
	assert.Empty(f, rendering(service("widget", 443)))

	_, err := kube.For[unstructured.Unstructured](f.Client, kube.Services, namespace).Create(f.Context(), service("widget", 443), kube.Write{})
	require.NoError(f, err)
	assert.Empty(f, rendering(), "the Service is someone else's")
	installed = append(installed, service("widget", 443))
	assert.Equal(f, unreachable, rendering(service("renamed", 443)), "the upgrade removes the live Service")
}

func testDeniedRewrite(f *crdtest.Fixture) {
	f.Apply("v1", "w2", "spec: {count: 2}")
	for resource, document := range map[string]string{
		"validatingadmissionpolicies": `{kind: ValidatingAdmissionPolicy, spec: {validations: [{expression: "object.spec.count != 2"}],
  matchConstraints: {resourceRules: [{apiGroups: [` + f.Group + `], apiVersions: ["*"], operations: [UPDATE], resources: ["widgets/*"]}]}}}`,
		"validatingadmissionpolicybindings": "{kind: ValidatingAdmissionPolicyBinding, spec: {validationActions: [Deny], policyName: " + f.Group + "}}",
	} {
		object := &unstructured.Unstructured{Object: f.YAML(document)}
		object.SetAPIVersion(admissionv1.SchemeGroupVersion.String())
		object.SetName(f.Group)
		api := kube.For[unstructured.Unstructured](f.Client, admissionv1.SchemeGroupVersion.WithResource(resource), "")
		_, err := api.Create(f.Context(), object, kube.Write{})
		require.NoError(f, err)
		f.Cleanup(func() { assert.NoError(f, api.Delete(context.Background(), f.Group, metav1.DeleteOptions{})) })
	}
	require.Eventually(f, func() bool {
		_, err := f.Objects("v1").Patch(f.Context(), "w2", types.MergePatchType, []byte("{}"), kube.Write{DryRun: true})
		return err != nil
	}, time.Minute, 200*time.Millisecond)

	findings := check(f, f.To(f.Widgets("v1 "+counted, "v2* "+counted)), crdcheck.Options{})
	require.Equal(f, []string{"block rewrite-refused"}, f.Serious(findings))
	assert.Equal(f, []string{"Widget/default/w2"}, findings[0].Examples)
	assert.Contains(f, findings[0].Message, "ValidatingAdmissionPolicy '"+f.Group)
	assert.Empty(f, serious(f, f.Widgets("v1* "+counted, "v2 "+counted)), "nothing is rewritten")
}

func TestTheLiveWebhookIsAskedWhatObjectsBecome(t *testing.T) {
	crdtest.Each(t, map[string]bool{"it answers": true, "it is down": false}, func(f *crdtest.Fixture, up bool) {
		converter := f.Converter()
		f.Install(f.Widgets("v1alpha1 " + counted))
		f.Apply("v1alpha1", "w1", "spec: {count: 7}")
		if up {
			converter.Know("v1alpha1", "v1")
		}
		f.Overwrite(converter.For(f.Widgets("v1alpha1* "+counted, "v1 "+replicated)))
		capped := f.Widgets("v1 " + spec("replicas: {type: integer, maximum: 5}"))
		if !up {
			assert.Equal(f, []string{"block objects-unreadable"}, serious(f, capped))
			return
		}
		assert.Equal(f, []string{"warn version-in-use:v1alpha1"}, serious(f, f.Widgets("v1 "+replicated)))
		assert.Equal(f, []string{"block value-invalid:spec.replicas", "warn version-in-use:v1alpha1"}, serious(f, capped))
	})
}

func TestBundledObjectsAreJudgedUnderTheirNewCRD(t *testing.T) {
	f := crdtest.New(t)
	transition := f.To(f.Widgets("v1 " + spec("count: {type: integer, maximum: 5}")))
	for content, want := range map[string][]string{
		"{spec: {count: 1, absent: null}, status: {ignored: 1}}": nil,
		"spec: {count: 6}": {"block bundled-invalid:spec.count"},
		"spec: {size: 1}":  {"warn bundled-pruned:spec.size"},
	} {
		rendered := []*unstructured.Unstructured{f.Widget("v1", "w1", content)}
		assert.Equal(t, want, f.Serious(check(f, transition, crdcheck.Options{Rendered: rendered})), content)
	}
	rendered := []*unstructured.Unstructured{f.Widget("v1alpha1", "w1", "{}")}
	assert.Equal(t, []string{"block bundled-invalid:v1alpha1"}, f.Serious(check(f, transition, crdcheck.Options{Rendered: rendered})))
}
