package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// replyTimeout is a little over the API server's own limit for one request.
const replyTimeout = 70 * time.Second

// Request is one call to the API server. The method defaults to GET, and both media types to JSON.
type Request struct {
	Method      string
	Path        string
	Query       url.Values
	Accept      string
	ContentType string
	Body        []byte
}

func (r Request) writes() bool {
	return r.Method != "" && r.Method != http.MethodGet && r.Query.Get("dryRun") == ""
}

// Do returns the whole reply. Reads and dry runs retry through passing faults. A write is sent once: wrap it in Settle.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	if r.writes() {
		return c.inSlot(ctx, r, c.write)
	}
	var body []byte
	err := c.retry(ctx, Unreachable, func() (err error) {
		body, err = c.inSlot(ctx, r, c.exchange)
		return err
	})
	return body, err
}

func (c *Client) inSlot(ctx context.Context, r Request, call func(context.Context, Request) ([]byte, error)) ([]byte, error) {
	if c.slots != nil {
		select {
		case c.slots <- struct{}{}:
			defer func() { <-c.slots }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return call(ctx, r)
}

// write runs in its slot, so that no wait lies between the fence and the request.
func (c *Client) write(ctx context.Context, r Request) ([]byte, error) {
	if c.Fence != nil {
		if err := c.Fence(ctx); err != nil {
			return nil, err
		}
	}
	body, err := c.exchange(ctx, r)
	if err != nil && mayHaveLanded(err) {
		return nil, lostReply{err}
	}
	return body, err
}

// Stream opens a read whose reply is consumed as it comes, such as a watch or a log. Only the opening retries.
func (c *Client) Stream(ctx context.Context, r Request) (io.ReadCloser, error) {
	var body io.ReadCloser
	err := c.retry(ctx, Unreachable, func() (err error) {
		body, err = c.send(ctx, r)
		return err
	})
	return body, err
}

func (c *Client) exchange(ctx context.Context, r Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	reply, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Close() }()
	body, err := io.ReadAll(reply)
	if err != nil {
		return nil, noReply{err}
	}
	return body, nil
}

func (c *Client) send(ctx context.Context, r Request) (io.ReadCloser, error) {
	address := c.server.JoinPath(r.Path)
	address.RawQuery = r.Query.Encode()
	request, err := http.NewRequestWithContext(ctx, r.Method, address.String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", cmp.Or(r.Accept, "application/json, */*"))
	if r.Body != nil {
		request.Header.Set("Content-Type", cmp.Or(r.ContentType, "application/json"))
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, noReply{fmt.Errorf("no reply from the API server: %w", err)}
	}
	c.answered.Store(true)
	if reply.StatusCode < http.StatusMultipleChoices {
		return reply.Body, nil
	}
	defer func() { _ = reply.Body.Close() }()
	return nil, refusal(request.Method, reply)
}

func refusal(method string, reply *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<20))
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Status == metav1.StatusFailure {
		return &apierrors.StatusError{ErrStatus: status}
	}
	retryAfter, _ := strconv.Atoi(reply.Header.Get("Retry-After"))
	return apierrors.NewGenericServerResponse(reply.StatusCode, method, schema.GroupResource{}, "", string(body), retryAfter, true)
}
