package profile

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Check is one independent proof that the operator works. It has exactly one of canary, http, promql, job and helmTest.
type Check struct {
	// Name identifies the check in results: lower-case letters, digits and dashes.
	Name string `json:"name"`
	// Timeout is how long the check may take to pass, such as 5m. It defaults to the run's timeout, and to 30s before the upgrade.
	Timeout Duration `json:"timeout,omitzero"`
	// SkipBaseline leaves the check out before the upgrade and after a rollback, because only the new version can pass it.
	SkipBaseline bool `json:"skipBaseline,omitempty"`
	// Canary is an object that is created, awaited, then always removed.
	Canary *Canary `json:"canary,omitempty"`
	// HTTP is a GET request that must get the expected answer.
	HTTP *HTTPCheck `json:"http,omitempty"`
	// PromQL is a query that must return samples.
	PromQL *PromQLCheck `json:"promql,omitempty"`
	// Job must complete.
	Job *Job `json:"job,omitempty"`
	// HelmTest runs the chart's own tests.
	HelmTest *HelmTest `json:"helmTest,omitempty"`
}

// Canary is an object that the operator must bring to a state.
type Canary struct {
	// Object needs apiVersion, kind and metadata.name. Its namespace defaults to the release's.
	Object map[string]any `json:"object"`
	// Until is a CEL expression over the live object, self. An absent field means not yet.
	Until string `json:"until"`
}

// Endpoint says where a request goes. It has exactly one of url and service.
type Endpoint struct {
	// URL is reached directly from where Belay runs.
	URL string `json:"url,omitempty"`
	// Service is reached through the API server's proxy, from inside or outside the cluster.
	Service *ServiceEndpoint `json:"service,omitempty"`
	// Secret names a Secret in Belay's own namespace with token, or username and password, and optionally ca.crt. It needs url.
	Secret string `json:"secret,omitempty"`
	// Headers are sent with the request. Keep credentials in the Secret.
	Headers map[string]string `json:"headers,omitempty"`
}

// ServiceEndpoint is a port of a Service in the target cluster.
type ServiceEndpoint struct {
	// Name is the Service's name.
	Name string `json:"name"`
	// Namespace defaults to the release's.
	Namespace string `json:"namespace,omitempty"`
	// Port is the Service's port number.
	Port int32 `json:"port"`
	// TLS makes the API server speak HTTPS to the Service.
	TLS bool `json:"tls,omitempty"`
	// Path starts with a slash, and may have a query.
	Path string `json:"path,omitempty"`
}

// HTTPCheck passes when a GET request gets the expected answer. Redirects are not followed.
type HTTPCheck struct {
	Endpoint `json:",inline"`
	// Status is the expected status code. By default any from 200 to 299 passes.
	Status int `json:"status,omitempty"`
	// Contains is text that the body must hold.
	Contains string `json:"contains,omitempty"`
}

// PromQLCheck passes when an instant query returns at least one sample, and all are within the bounds.
type PromQLCheck struct {
	Endpoint `json:",inline"`
	// Query is the PromQL expression. The endpoint is the server's root, without /api/v1.
	Query string `json:"query"`
	// Min is the lowest value that passes.
	Min *float64 `json:"min,omitempty"`
	// Max is the highest value that passes.
	Max *float64 `json:"max,omitempty"`
}

// HelmTest selects among the chart's tests.
type HelmTest struct {
	// Skip names the test objects to leave out.
	Skip []string `json:"skip,omitempty"`
}

// Validate refuses a check with no usable name, or of no single kind.
func (c Check) Validate() error {
	kinds := []bool{c.Canary != nil, c.HTTP != nil, c.PromQL != nil, c.Job != nil, c.HelmTest != nil}
	if len(slices.DeleteFunc(kinds, func(set bool) bool { return !set })) != 1 {
		return errors.New("give exactly one of canary, http, promql, job and helmTest (written as helmTest: {})")
	}
	return validateLabel(c.Name)
}

// Validate refuses a canary that could not be created or removed. It does not compile the CEL.
func (c Canary) Validate() error {
	object := unstructured.Unstructured{Object: c.Object}
	if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "" {
		return errors.New("object needs apiVersion, kind and metadata.name")
	}
	if object.GetKind() == "CustomResourceDefinition" {
		return errors.New("object cannot be a CustomResourceDefinition, because Belay never deletes one")
	}
	if strings.TrimSpace(c.Until) == "" {
		return errors.New("until needs a CEL expression")
	}
	return nil
}

// Validate refuses a request that could not be sent or answered.
func (h HTTPCheck) Validate() error {
	if h.Status != 0 && (h.Status < 200 || h.Status > 599) {
		return fmt.Errorf("status %d is not a status code", h.Status)
	}
	return h.validate()
}

// Validate refuses a query that could not be sent or pass.
func (p PromQLCheck) Validate() error {
	if strings.TrimSpace(p.Query) == "" {
		return errors.New("query is empty")
	}
	if p.Min != nil && p.Max != nil && *p.Min > *p.Max {
		return errors.New("min is above max")
	}
	return p.validate()
}

func (e Endpoint) validate() error {
	if (e.URL == "") == (e.Service == nil) {
		return errors.New("give exactly one of url and service")
	}
	if e.Service != nil {
		if e.Secret != "" {
			return errors.New("secret needs url, because the API server's proxy passes no credentials on")
		}
		for name := range e.Headers {
			if lower := strings.ToLower(name); lower == "authorization" || lower == "host" || strings.HasPrefix(lower, "impersonate-") {
				return fmt.Errorf("header %s needs url, because the API server's proxy would take it for itself", name)
			}
		}
		return e.Service.validate()
	}
	// These messages leave the URL out, since it may hold a password.
	address, err := url.Parse(e.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return errors.New("url must be a valid http:// or https:// address")
	}
	if address.User != nil {
		return errors.New("url holds credentials: put them in a Secret, and name it under secret")
	}
	return nil
}

func (s ServiceEndpoint) validate() error {
	if len(validation.IsDNS1123Label(s.Name)) > 0 || s.Namespace != "" && len(validation.IsDNS1123Label(s.Namespace)) > 0 {
		return fmt.Errorf("service %q in namespace %q is not a valid name", s.Name, s.Namespace)
	}
	if len(validation.IsValidPortNum(int(s.Port))) > 0 {
		return errors.New("service.port must be a number from 1 to 65535")
	}
	// A path that climbs out of the proxy would reach the API itself, with Belay's rights.
	address, err := url.ParseRequestURI(s.Path)
	if s.Path != "" && (err != nil || s.Path[0] != '/' || slices.Contains(strings.Split(address.Path, "/"), "..")) {
		return errors.New(`service.path must start with a slash, and cannot hold ".."`)
	}
	return nil
}
