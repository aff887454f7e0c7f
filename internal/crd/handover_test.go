package crd_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/kube"
)

// The CRD has no objects, so the API server never calls the Service.
func TestHandoverServesAtOnceButSwitchesOnlyToAReadyService(t *testing.T) {
	f := crdtest.New(t)
	namespace, converter := f.Cluster.Namespace(t), f.Converter()
	f.Install(converter.For(f.Widgets("v1alpha1* "+counted, "v1beta1 "+replicated)))
	next := converter.For(f.Widgets("v1alpha1 "+counted, "v1* "+replicated))
	crd.Webhook(next).URL, crd.Webhook(next).Service = nil, &apiextensionsv1.ServiceReference{Namespace: namespace, Name: "widget"}
	transition := f.To(next)
	require.NoError(t, only(crd.Expand(t.Context(), f.Client, transition)))
	assert.Equal(t, []string{"v1alpha1", "v1beta1"}, crd.Served(f.Live()))

	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- crd.Handover(ctx, f.Client, transition) }()
	require.Eventually(t, func() bool { return crd.Serves(f.Live(), "v1") }, time.Minute, 50*time.Millisecond)
	cancel()
	require.ErrorIs(t, <-stopped, context.Canceled)
	assert.Nil(t, crd.Webhook(f.Live()).Service)

	_, err := kube.For[unstructured.Unstructured](f.Client, kube.EndpointSlices, namespace).Create(t.Context(), &unstructured.Unstructured{Object: f.YAML(
		`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: widget, labels: {kubernetes.io/service-name: widget}},
  addressType: FQDN, endpoints: [{addresses: [widget.example.test], conditions: {ready: true}}]}`)}, kube.Write{})
	require.NoError(t, err)
	require.NoError(t, crd.Handover(t.Context(), f.Client, transition))
	assert.Equal(t, "widget", crd.Webhook(f.Live()).Service.Name)
}
