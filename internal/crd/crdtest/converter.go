package crdtest

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
)

// Converter is a conversion webhook on loopback. The field that v1alpha1 calls spec.count, later versions call spec.replicas.
type Converter struct {
	server *httptest.Server
	known  atomic.Pointer[[]string]
	// Forgetful makes it drop spec.note on the way out of v1alpha1.
	Forgetful atomic.Bool
}

// Converter starts a webhook that knows no version yet.
func (f *Fixture) Converter() *Converter {
	c := &Converter{}
	c.Know()
	c.server = httptest.NewTLSServer(http.HandlerFunc(c.serve))
	f.Cleanup(c.server.Close)
	return c
}

// Know stands for replacing the operator with one that converts between these versions, or with none.
func (c *Converter) Know(versions ...string) { c.known.Store(&versions) }

// Bundle returns the webhook's CA bundle.
func (c *Converter) Bundle() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.server.Certificate().Raw})
}

// For makes the CRD use the webhook.
func (c *Converter) For(def *crd.CRD) *crd.CRD {
	def.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &c.server.URL, CABundle: c.Bundle()},
		},
	}
	return def
}

func (c *Converter) serve(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		object := &unstructured.Unstructured{}
		if object.UnmarshalJSON(raw.Raw) != nil || !c.convert(object, review.Request.DesiredAPIVersion) {
			http.Error(w, "unknown version", http.StatusServiceUnavailable)
			return
		}
		raw.Raw, raw.Object = nil, object
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, raw)
	}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func (c *Converter) convert(object *unstructured.Unstructured, apiVersion string) bool {
	from, to := path.Base(object.GetAPIVersion()), path.Base(apiVersion)
	if known := *c.known.Load(); !slices.Contains(known, from) || !slices.Contains(known, to) {
		return false
	}
	object.SetAPIVersion(apiVersion)
	spec, _ := object.Object["spec"].(map[string]any)
	if value, set := spec[sizeField(from)]; set {
		delete(spec, sizeField(from))
		spec[sizeField(to)] = value
	}
	if from == "v1alpha1" && c.Forgetful.Load() {
		delete(spec, "note")
	}
	return true
}

func sizeField(version string) string {
	if version == "v1alpha1" {
		return "count"
	}
	return "replicas"
}
