// Package web talks to servers outside the cluster. It bounds time and size, retries reads, keeps each login to
// one server, and leaves passwords and queries out of its errors.
package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"belay/internal/fault"
)

// Options says how to trust servers and how to log in to them.
type Options struct {
	// CA holds certificates, in PEM, that are trusted as well as the system's.
	CA []byte
	// Cert and Key are a client certificate, in PEM.
	Cert, Key []byte
	// Logins maps an Origin to its Authorization header, which no other origin gets, even after a redirect.
	Logins map[string]string
}

// Client makes requests. Its zero value is not usable.
type Client struct {
	// HTTP is the underlying client, for libraries that speak a protocol of their own.
	HTTP *http.Client
	// Do sends one request. A caller may wrap it, to add a protocol's own authentication.
	Do func(*http.Request) (*http.Response, error)
}

// Request is one call to a server.
type Request struct {
	// Method is GET when empty.
	Method string
	URL    string
	Accept string
	// JSON is the request's body.
	JSON []byte
	// Archive asks for the bytes as they are stored. Some servers call a gzip file's compression an encoding, which Go would undo.
	Archive bool
	// Limit is the largest reply in bytes.
	Limit int64
}

// Reply is a successful answer, read whole.
type Reply struct {
	Body []byte
	// Next is the URL of the next page, if there is one.
	Next string
}

// New makes a client. It honours the usual proxy variables.
func New(options Options) (Client, error) {
	config := &tls.Config{}
	if len(options.CA) > 0 {
		pool, err := x509.SystemCertPool()
		if err != nil {
			return Client{}, fmt.Errorf("reading the system's certificates: %w", err)
		}
		if !pool.AppendCertsFromPEM(options.CA) {
			return Client{}, fault.BadInput("ca.crt holds no PEM certificate")
		}
		config.RootCAs = pool
	}
	if len(options.Cert) > 0 {
		pair, err := tls.X509KeyPair(options.Cert, options.Key)
		if err != nil {
			return Client{}, fault.BadInput("tls.crt and tls.key are not a certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	client := &http.Client{
		Timeout:       5 * time.Minute,
		CheckRedirect: checkRedirect,
		Transport: signer{logins: options.Logins, next: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: 8 * time.Second}).DialContext,
			TLSClientConfig:       config,
			TLSHandshakeTimeout:   10 * time.Second,
			ResponseHeaderTimeout: 30 * time.Second,
			IdleConnTimeout:       30 * time.Second,
			MaxIdleConnsPerHost:   16,
			ForceAttemptHTTP2:     true,
		}},
	}
	return Client{HTTP: client, Do: client.Do}, nil
}

var errRedirect = errors.New("refused a redirect")

func checkRedirect(request *http.Request, via []*http.Request) error {
	request.Header.Del("Referer") // It would carry the last URL's query, which may be a token.
	last := via[len(via)-1]
	switch {
	case len(via) >= 10:
		return fmt.Errorf("%w: it is the tenth in a row", errRedirect)
	case last.URL.Scheme == "https" && request.URL.Scheme != "https":
		return fmt.Errorf("%w from https to plain http", errRedirect)
	case request.Method != last.Method && request.Response.StatusCode != http.StatusSeeOther:
		return fmt.Errorf("%w that would drop the write: use the address that it has moved to", errRedirect)
	case Origin(request.URL) != Origin(via[0].URL):
		request.Header.Del("Authorization")
	}
	return nil
}

type signer struct {
	logins map[string]string
	next   http.RoundTripper
}

func (s signer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", "belay")
	}
	if login := s.logins[Origin(request.URL)]; login != "" && request.Header.Get("Authorization") == "" {
		request.Header.Set("Authorization", login)
	}
	return s.next.RoundTrip(request)
}

// Origin returns a URL's scheme, host and port, in one spelling.
func Origin(u *url.URL) string {
	usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort)
}

// Basic returns the Authorization header for a name and a password.
func Basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^<]*rel="?next\b`)

// Send makes the request once. A status other than 2xx is a *StatusError.
func (c Client) Send(ctx context.Context, r Request) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL, bytes.NewReader(r.JSON))
	if err != nil {
		return Reply{}, fault.BadInput("%s is not a URL", Redact(r.URL))
	}
	if r.Accept != "" {
		request.Header.Set("Accept", r.Accept)
	}
	if r.Archive {
		request.Header.Set("Accept-Encoding", "identity")
	}
	if r.JSON != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.Do(request)
	if err != nil {
		return Reply{}, Explain(r.URL, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return Reply{}, Refusal(r.URL, response)
	}
	if r.Method == http.MethodHead {
		return Reply{}, nil
	}
	var body bytes.Buffer
	if response.ContentLength <= r.Limit {
		body.Grow(int(response.ContentLength) + bytes.MinRead)
		if _, err := body.ReadFrom(io.LimitReader(response.Body, r.Limit+1)); err != nil {
			return Reply{}, Explain(r.URL, err)
		}
	}
	if max(response.ContentLength, int64(body.Len())) > r.Limit {
		return Reply{}, fault.BadInput("%s is larger than the limit of %d MiB", Redact(r.URL), r.Limit>>20)
	}
	reply := Reply{Body: body.Bytes()}
	if link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ",")); link != nil {
		next, err := response.Request.URL.Parse(link[1])
		if err != nil {
			return Reply{}, fmt.Errorf("%s names a next page that is not a URL", Redact(r.URL))
		}
		// A server behind a proxy often names itself wrongly, and the next page is on the same one.
		next.Scheme, next.Host = response.Request.URL.Scheme, response.Request.URL.Host
		reply.Next = next.String()
	}
	return reply, nil
}

// Get makes a request that is safe to repeat, and repeats it after a passing fault.
func (c Client) Get(ctx context.Context, r Request) (Reply, error) {
	return Retry(ctx, func() (Reply, error) { return c.Send(ctx, r) })
}

const maxPages = 1000

// Pages gives each page of a list to visit, until it returns false.
func (c Client) Pages(ctx context.Context, r Request, visit func(page []byte) (more bool, err error)) error {
	for range maxPages {
		reply, err := c.Get(ctx, r)
		if err != nil {
			return err
		}
		if more, err := visit(reply.Body); err != nil || !more || reply.Next == "" || reply.Next == r.URL {
			return err
		}
		r.URL = reply.Next
	}
	return fmt.Errorf("%s has more than the limit of %d pages", Redact(r.URL), maxPages)
}
