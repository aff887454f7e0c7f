package verify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
)

const (
	requestTimeout = 30 * time.Second
	maxReplyBytes  = 16 << 20
)

// connection is an endpoint that is ready for requests.
type connection struct {
	client  *http.Client
	address *url.URL
	header  http.Header
	// name leaves the query out, since it may hold a token.
	name    string
	proxied bool
}

func (k checker) connect(ctx context.Context, endpoint profile.Endpoint) (*connection, error) {
	conn := &connection{header: http.Header{}, client: &http.Client{
		Timeout: requestTimeout,
		// A redirect could carry the credentials, the cluster's included, to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for name, value := range endpoint.Headers {
		conn.header.Set(name, value)
	}
	if endpoint.Service != nil {
		return conn, conn.throughProxy(k.client, *endpoint.Service, k.subject.Namespace)
	}
	var err error
	if conn.address, err = url.Parse(endpoint.URL); err != nil {
		return nil, fault.BadInput("the url is not valid")
	}
	conn.name = conn.address.Scheme + "://" + conn.address.Host + conn.address.Path
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, ForceAttemptHTTP2: true}
	conn.client.Transport = transport
	if endpoint.Secret == "" {
		return conn, nil
	}
	secret, err := kube.For[corev1.Secret](k.subject.Home, kube.Secrets, k.subject.HomeNamespace).Find(ctx, endpoint.Secret)
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", endpoint.Secret, err)
	}
	if secret == nil {
		return nil, fault.BadInput("there is no Secret %s in namespace %s", endpoint.Secret, k.subject.HomeNamespace)
	}
	return conn, conn.authenticate(secret, transport)
}

func (conn *connection) throughProxy(c *kube.Client, service profile.ServiceEndpoint, namespace string) error {
	server, _, err := rest.DefaultServerUrlFor(c.Config())
	if err != nil {
		return err
	}
	inner, err := url.ParseRequestURI(cmp.Or(service.Path, "/"))
	if err != nil {
		return fault.BadInput("the service's path is not valid")
	}
	scheme := "http"
	if service.TLS {
		scheme = "https"
	}
	namespace = cmp.Or(service.Namespace, namespace)
	proxy := kube.For[corev1.Service](c, kube.Services, namespace).Path(fmt.Sprintf("%s:%s:%d", scheme, service.Name, service.Port), "proxy")
	conn.address = server.JoinPath(proxy, inner.EscapedPath())
	conn.address.RawQuery = inner.RawQuery
	conn.name, conn.proxied = fmt.Sprintf("Service %s/%s port %d path %s", namespace, service.Name, service.Port, inner.Path), true
	conn.client.Transport, err = rest.TransportFor(c.Config())
	return err
}

func (conn *connection) authenticate(secret *corev1.Secret, transport *http.Transport) error {
	// A Secret made from a file usually ends in a line break.
	value := func(key string) string { return strings.TrimRight(string(secret.Data[key]), "\r\n") }
	switch {
	case value("token") != "":
		conn.header.Set("Authorization", "Bearer "+value("token"))
	case value("username") != "":
		(&http.Request{Header: conn.header}).SetBasicAuth(value("username"), value("password"))
	case value("ca.crt") == "":
		return fault.BadInput("the Secret %s has none of the keys token, username and ca.crt", secret.Name)
	}
	if value("ca.crt") != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(secret.Data["ca.crt"]) {
			return fault.BadInput("ca.crt of Secret %s holds no PEM certificate", secret.Name)
		}
	}
	return nil
}

func (conn *connection) get(ctx context.Context) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, conn.address.String(), nil)
	if err != nil {
		return 0, nil, fault.BadInput("%s is not a valid address", conn.name)
	}
	request.Header, request.Host = conn.header.Clone(), cmp.Or(conn.header.Get("Host"), request.Host)
	reply, err := conn.client.Do(request)
	if quoting, quotes := errors.AsType[*url.Error](err); quotes {
		err = quoting.Err
	}
	if err != nil {
		return 0, nil, fmt.Errorf("%s: %w", conn.name, err)
	}
	defer func() { _ = reply.Body.Close() }()
	if body, err = io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxReplyBytes)); err != nil {
		return 0, nil, fmt.Errorf("reading at most %d MiB from %s: %w", maxReplyBytes>>20, conn.name, err)
	}
	// The API server's own refusal must not pass for the Service's answer.
	var refusal metav1.Status
	if conn.proxied && json.Unmarshal(body, &refusal) == nil && refusal.Kind == "Status" && refusal.Status == metav1.StatusFailure {
		return 0, nil, fmt.Errorf("%s: %s", conn.name, refusal.Message)
	}
	return reply.StatusCode, body, nil
}

func (k checker) runHTTP(ctx context.Context) (seen string, err error) {
	conn, err := k.connect(ctx, k.HTTP.Endpoint)
	if err != nil {
		return "", err
	}
	err = within(ctx, k.limit(), func(ctx context.Context) error {
		status, body, err := conn.get(ctx)
		seen = fmt.Sprintf("%s answers %d", conn.name, status)
		switch wanted := k.HTTP.Status; {
		case err != nil:
			return err
		case wanted == 0 && status/100 != 2:
			return errors.New(seen)
		case wanted != 0 && status != wanted:
			return fmt.Errorf("%s, and not %d", seen, wanted)
		case !bytes.Contains(body, []byte(k.HTTP.Contains)):
			return fmt.Errorf("%s, and the body lacks %q", seen, k.HTTP.Contains)
		}
		return nil
	})
	return seen, err
}
