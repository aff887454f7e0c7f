package web

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"belay/internal/fault"
)

// StatusError is a server's refusal. One that the user must correct also matches fault.ErrBadInput.
type StatusError struct {
	URL    string
	Status int
	// Code is a registry's own name for the error, such as MANIFEST_UNKNOWN.
	Code string
	// Wait is how long a rate limit lasts, if the server said.
	Wait time.Duration
	// Limited says that the refusal is a rate limit.
	Limited bool
	// worded says that the reply's text speaks of a rate limit, as GitHub's does.
	worded bool
}

func (e *StatusError) Error() string {
	answer := fmt.Sprintf("%s answered %d %s", Redact(e.URL), e.Status, http.StatusText(e.Status))
	switch {
	case e.Limited && e.Wait > 0:
		return fmt.Sprintf("%s: its rate limit lasts another %s; a login may raise it", answer, e.Wait.Round(time.Second))
	case e.Limited:
		return answer + ": its rate limit is reached; a login may raise it"
	case e.denied():
		return answer + ": the login is missing or not allowed, or the name is wrong"
	}
	return answer
}

// Is lets errors.Is find bad input.
func (e *StatusError) Is(target error) bool {
	return target == fault.ErrBadInput && (e.denied() || e.Status == http.StatusNotFound)
}

func (e *StatusError) denied() bool {
	return !e.Limited && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden)
}

// IsNotFound reports whether a server answered 404.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*StatusError](err)
	return ok && refusal.Status == http.StatusNotFound
}

// Refusal returns the error for a reply that is not 2xx. It keeps the reply's text out of the message, because servers echo requests.
func Refusal(address string, response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
	if response.StatusCode == http.StatusBadRequest && tlsOnlyPort.Match(body) {
		return fault.BadInput("%s expects TLS: use https, and leave plain HTTP off", Redact(address))
	}
	refusal := &StatusError{URL: address, Status: response.StatusCode, Wait: waitAskedFor(response.Header)}
	// GitHub's secondary limit may come with no header, and then only its words tell it from a bad login.
	refusal.worded = limitMessage.Match(body)
	limited := refusal.Wait > 0 || refusal.worded
	refusal.Limited = refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusForbidden && limited
	var registry struct{ Errors []struct{ Code string } }
	if json.Unmarshal(body, &registry) == nil && len(registry.Errors) > 0 {
		refusal.Code = registry.Errors[0].Code
	}
	return refusal
}

var (
	tlsOnlyPort  = regexp.MustCompile(`HTTP request (was sent )?to (an )?HTTPS`)
	limitMessage = regexp.MustCompile(`(?i)"message":\s*"[^"]*(rate limit|abuse detection)`)
)

// waitAskedFor reads Retry-After in both its forms, and GitHub's own headers.
func waitAskedFor(header http.Header) time.Duration {
	if seconds, err := strconv.Atoi(header.Get("Retry-After")); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if until, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(until), time.Second)
	}
	reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	if err == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		return max(time.Until(time.Unix(reset, 0)), time.Second)
	}
	return 0
}

// unreachable is a request that got no whole answer.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// Explain words the error of a request that got no answer, and leaves out the URL that Go put in it.
func Explain(address string, err error) error {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return refusal
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return fault.BadInput("%s does not speak TLS (%w): use http://, or for a registry set plainHTTP (BELAY_PLAIN_HTTP=true)", Redact(address), err)
	case untrusted:
		return fault.BadInput("the certificate of %s is not trusted (%w): put its CA under ca.crt in the profile's Secret", Redact(address), err)
	case errors.Is(err, errRedirect):
		return fmt.Errorf("%s: %w", Redact(address), err)
	}
	return unreachable{fmt.Errorf("cannot reach %s: %w", Redact(address), err)}
}

// userInfo reaches to the last @ that begins no digest, because people paste passwords with / and ? in them unescaped.
var userInfo = regexp.MustCompile(`^(\w+://)(?:[^/]*:.*|[^/]*)@`)

// Redact returns an address without its login and its query. It also copes with one that does not parse.
func Redact(address string) string {
	if u, err := url.Parse(address); err == nil && !strings.Contains(u.Path, "@") {
		address, _, _ = strings.Cut(address, "?") // An @ in the query ends no login.
	}
	address, digest, pinned := strings.Cut(address, "@sha256:")
	address = userInfo.ReplaceAllString(address, "$1")
	if pinned {
		address += "@sha256:" + digest
	}
	address, _, _ = strings.Cut(address, "?")
	return address
}
