//go:build e2e

package faults

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"belay/e2e/harness"
)

const bookmarkHeader = "X-Bookmark"

// proxy stands between the steps and the API server. It logs their writes, and lets a test interfere with any request.
type proxy struct {
	kubeconfig string

	mu        sync.Mutex
	writes    []string
	interfere interference
}

// interference gets each request. Calling forward sends it on.
type interference func(w http.ResponseWriter, r *http.Request, forward func(http.ResponseWriter))

func newProxy(c *harness.Case) *proxy {
	server, err := url.Parse(c.Config.Host)
	require.NoError(c.T, err)
	upstream := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	upstream.Transport, err = rest.TransportFor(c.Config)
	require.NoError(c.T, err)

	p := &proxy{}
	upstream.ModifyResponse = func(reply *http.Response) error {
		if isWrite(reply.Request) && reply.StatusCode < http.StatusMultipleChoices {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.writes = append(p.writes, reply.Request.Method+" "+reply.Request.URL.Path)
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		markBookmark(r)
		p.mu.Lock()
		interfere := p.interfere
		p.mu.Unlock()
		forward := func(w http.ResponseWriter) { upstream.ServeHTTP(w, r) }
		if interfere == nil {
			forward(w)
		} else {
			interfere(w, r, forward)
		}
	}))
	c.T.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	p.kubeconfig = c.File("kubeconfig", fmt.Sprintf(
		"{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", front.URL))
	return p
}

// isWrite leaves out dry runs, and the writes whose number depends on the clock: the Lease's renewals and a rewrite's bookmarks.
func isWrite(r *http.Request) bool {
	renewal := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/leases/")
	return r.Method != http.MethodGet && r.URL.Query().Get("dryRun") == "" && !renewal && r.Header.Get(bookmarkHeader) == ""
}

// markBookmark moves what only the body tells into a header, since the body is gone once it has been forwarded.
func markBookmark(r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if r.Method == http.MethodPatch && bytes.Contains(body, []byte("belay/rewritten-up-to")) {
		r.Header.Set(bookmarkHeader, "true")
	}
}

func (p *proxy) set(interfere interference) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interfere = interfere
}

func (p *proxy) landed() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]string(nil), p.writes...)
}

// loseReply lets a request land and breaks the connection in place of its reply.
func loseReply(forward func(http.ResponseWriter)) {
	forward(httptest.NewRecorder())
	panic(http.ErrAbortHandler)
}
