package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"path"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// server answers the webhooks and the readiness probe.
type server struct {
	cfg     config
	leading atomic.Bool
}

// serve returns a while after ctx ends, since a Service goes on routing to a pod that is being deleted.
func (s *server) serve(ctx context.Context) error {
	mux := http.NewServeMux()
	if s.cfg.converts {
		mux.HandleFunc("POST /convert", reviewer(s.convert))
	}
	mux.HandleFunc("POST "+s.cfg.admissionPath, reviewer(admit))
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if !s.cfg.flaw.ready(s.leading.Load()) {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			// Sends the API server's kept-alive connections on to the next pod.
			w.Header().Set("Connection", "close")
		}
		mux.ServeHTTP(w, r)
	})
	secure := &http.Server{Addr: ":8443", Handler: handler, ReadHeaderTimeout: time.Minute}
	probes := &http.Server{Addr: ":8080", Handler: handler, ReadHeaderTimeout: time.Minute}
	failed := make(chan error, 2)
	go func() { failed <- secure.ListenAndServeTLS("/tls/tls.crt", "/tls/tls.key") }()
	go func() { failed <- probes.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	time.Sleep(s.cfg.drain)
	return secure.Shutdown(context.WithoutCancel(ctx))
}

// reviewer serves a webhook whose reply is its request with the response filled in.
func reviewer[Review any](answer func(*Review) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review Review
		err := json.NewDecoder(r.Body).Decode(&review)
		if err == nil {
			err = answer(&review)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(review); err != nil {
			slog.Warn("Cannot answer a webhook call", "error", err)
		}
	}
}

func admit(review *admissionv1.AdmissionReview) error {
	var object struct {
		Spec struct {
			Mode string `json:"mode"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(review.Request.Object.Raw, &object); err != nil {
		return err
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: object.Spec.Mode != "forbidden"}
	if !response.Allowed {
		response.Result = &metav1.Status{Code: http.StatusForbidden, Message: "spec.mode must not be forbidden"}
	}
	review.Request, review.Response = nil, response
	return nil
}

func (s *server) convert(review *apiextensionsv1.ConversionReview) error {
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		widget := &unstructured.Unstructured{}
		if err := widget.UnmarshalJSON(raw.Raw); err != nil {
			return err
		}
		if spec, ok := widget.Object["spec"].(map[string]any); ok {
			from := sizeField(widget.GetAPIVersion())
			size, sized := spec[from]
			delete(spec, from)
			if sized && s.cfg.flaw != lossyConversion {
				spec[sizeField(review.Request.DesiredAPIVersion)] = size
			}
		}
		widget.SetAPIVersion(review.Request.DesiredAPIVersion)
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: widget})
	}
	review.Request, review.Response = nil, response
	return nil
}

// sizeField names the one field in which the API versions differ.
func sizeField(apiVersion string) string {
	if path.Base(apiVersion) == "v1alpha1" {
		return "count"
	}
	return "replicas"
}
