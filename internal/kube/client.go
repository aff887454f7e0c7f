// Package kube is Belay's access to a cluster: a small JSON client whose reads retry and whose writes never do.
//
// It links no clientset, scheme or discovery client, which keeps the binaries small.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"belay/internal/fault"
)

const (
	// RunAnnotation carries the ID of the run that last changed an object.
	RunAnnotation = "belay/run"
	// FieldManager is the manager of Belay's own writes. Writes to a Helm release's objects use "helm".
	FieldManager = "belay"
)

// Client talks to one API server. It is safe for concurrent use.
type Client struct {
	// Patience is how long a read or a Settle keeps trying through passing faults.
	Patience time.Duration
	// Fence, if set, runs before every real write and can hold it back or refuse it.
	Fence func(context.Context) error

	config   *rest.Config
	http     *http.Client
	server   *url.URL
	answered *atomic.Bool
	kinds    *sync.Map
	// slots holds a token for each request in flight, if there is a ceiling.
	slots chan struct{}
}

// Connect finds the cluster through KUBECONFIG or the pod's service account.
func Connect() (*Client, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fault.BadInput("no cluster found: set KUBECONFIG, or run in a pod with a service account")
	}
	if err != nil {
		return nil, fault.BadInput("reading the kubeconfig: %w", err)
	}
	return New(config)
}

// New makes a client for the given configuration.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = FieldManager
	// Compressing a reply costs the API server more time than the bytes save.
	config.DisableCompression = true
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fault.BadInput("using the kubeconfig: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("the API server's address: %w", err)
	}
	return &Client{Patience: 3 * time.Minute, config: config, http: client, server: server, answered: &atomic.Bool{}, kinds: &sync.Map{}}, nil
}

// Config returns the configuration, for libraries that make their own clients. Their writes pass no fence.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Unfenced returns a client on the same connection whose writes pass no fence. It has no ceiling either,
// so that renewing a Lease never queues behind the writes that wait for it.
func (c *Client) Unfenced() *Client {
	unfenced := *c
	unfenced.Fence, unfenced.slots = nil, nil
	return &unfenced
}

// WithCeiling returns a client on the same connection that has at most so many requests in flight, not counting watches.
func (c *Client) WithCeiling(requests int) *Client {
	limited := *c
	limited.slots = make(chan struct{}, requests)
	return &limited
}

// WithPatience returns a client on the same connection that gives up after the given time. Zero tries once.
func (c *Client) WithPatience(patience time.Duration) *Client {
	hurried := *c
	hurried.Patience = patience
	return &hurried
}
