package web_test

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/web"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func get(t *testing.T, options web.Options, address string) (string, error) {
	t.Helper()
	client, err := web.New(options)
	require.NoError(t, err)
	reply, err := client.Get(t.Context(), web.Request{URL: address, Limit: 1 << 20})
	return string(reply.Body), err
}

func TestALoginStaysWithItsServer(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "got:"+r.Header.Get("Authorization")+r.Referer())
	})
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer planted", r.Header.Get("Authorization"))
		http.Redirect(w, r, other, http.StatusFound)
	})
	body, err := get(t, web.Options{Logins: map[string]string{own: "Bearer planted"}}, own+"?sig=planted")
	require.NoError(t, err)
	assert.Equal(t, "got:", body)
}

func TestNoRedirectLeavesTLS(t *testing.T) {
	plain := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	secure := httptest.NewTLSServer(http.RedirectHandler(plain+"?sig=planted", http.StatusFound))
	defer secure.Close()
	_, err := get(t, web.Options{CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})}, secure.URL)
	assert.EqualError(t, err, secure.URL+": refused a redirect from https to plain http")
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"hang-up": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"502":     func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"cut body": func(w http.ResponseWriter) {
			w.Header().Set("Content-Length", "5")
			_, _ = io.WriteString(w, "wh")
		},
		"GitHub's secondary limit": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusForbidden)
		},
	} {
		var requests atomic.Int32
		body, err := get(t, web.Options{}, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) == 1 {
				fail(w)
				return
			}
			_, _ = io.WriteString(w, "whole")
		}))
		require.NoError(t, err, name)
		assert.Equal(t, "whole", body, name)
	}
}

func TestALongRateLimitIsNotWaitedFor(t *testing.T) {
	var requests atomic.Int32
	_, err := get(t, web.Options{}, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))
		w.WriteHeader(http.StatusForbidden)
	}))
	assert.ErrorContains(t, err, "its rate limit lasts another")
	assert.NotErrorIs(t, err, fault.ErrBadInput)
	assert.EqualValues(t, 1, requests.Load())
}

func TestRefusalsWithoutHeaders(t *testing.T) {
	const secondary = "You have exceeded a secondary rate limit."
	for _, c := range []struct {
		status        int
		message, says string
		patience      time.Duration
		// attempts are the seconds at which each is made.
		attempts []float64
	}{
		{http.StatusForbidden, secondary, "its rate limit is reached", time.Hour, []float64{0, 60}},
		{http.StatusTooManyRequests, secondary, "its rate limit is reached", 30 * time.Second, []float64{0}},
		{http.StatusTooManyRequests, "Rate exceeded", "its rate limit is reached", time.Hour, []float64{0, 1, 3, 7, 15}},
		{http.StatusForbidden, "Resource not accessible by personal access token", "the login is missing", time.Hour, []float64{0}},
	} {
		reply := httptest.NewRecorder()
		http.Error(reply, `{"message": "`+c.message+`"}`, c.status)
		refusal := web.Refusal("https://example.test", reply.Result())
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.patience)
			defer cancel()
			began := time.Now()
			var attempts []float64
			_, err := web.Retry(ctx, func() (bool, error) {
				attempts = append(attempts, time.Since(began).Seconds())
				return false, refusal
			})
			assert.ErrorContains(t, err, c.says)
			assert.Equal(t, strings.Contains(c.says, "login"), errors.Is(err, fault.ErrBadInput), c.message)
			assert.Equal(t, c.attempts, attempts, c.message)
			assert.Equal(t, c.attempts[len(c.attempts)-1], time.Since(began).Seconds(), "nothing is waited for after the last attempt")
		})
	}
}

func TestARedirectNeverDropsAWrite(t *testing.T) {
	client, err := web.New(web.Options{})
	require.NoError(t, err)
	target := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Method) })
	for status, want := range map[int]string{
		http.StatusMovedPermanently: "", http.StatusFound: "", http.StatusSeeOther: http.MethodGet, http.StatusTemporaryRedirect: http.MethodPost,
	} {
		moved := serve(t, http.RedirectHandler(target, status).ServeHTTP)
		reply, err := client.Send(t.Context(), web.Request{Method: http.MethodPost, URL: moved, JSON: []byte("{}"), Limit: 1 << 20})
		assert.Equal(t, want, string(reply.Body), status)
		assert.Equal(t, want == "", err != nil, "%d: %v", status, err)
	}
}

func TestSizeLimit(t *testing.T) {
	declared := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99999999999") }
	streamed := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strings.Repeat("x", 1<<20+1)) }
	for _, handler := range []http.HandlerFunc{declared, streamed} {
		_, err := get(t, web.Options{}, serve(t, handler))
		assert.ErrorIs(t, err, fault.ErrBadInput)
		assert.ErrorContains(t, err, "larger than the limit of 1 MiB")
	}
}

func TestRedact(t *testing.T) {
	for address, want := range map[string]string{
		"https://me:planted@example.test/a?sig=planted": "https://example.test/a",
		"https://example.test:8443/a?to=a@planted":      "https://example.test:8443/a",
		"https://planted@example.test/a":                "https://example.test/a",
		"https://me:pl/an?t@ed@example.test/a":          "https://example.test/a",
		"https://me:12/planted@example.test/a":          "https://example.test/a",
		"oci://me:planted@example.test/a@sha256:00":     "oci://example.test/a@sha256:00",
		"oci://example.test:5000/a@sha256:00":           "oci://example.test:5000/a@sha256:00",
	} {
		assert.Equal(t, want, web.Redact(address))
	}
}
