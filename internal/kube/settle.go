package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// ErrOutcomeUnknown means that a write was sent, and Belay could not find out whether it took effect.
var ErrOutcomeUnknown = errors.New("the outcome of a write is unknown")

// firstContact bounds the wait for a server that has never answered, which is more likely a wrong address than a restart.
const firstContact = 20 * time.Second

type noReply struct{ error }

func (e noReply) Unwrap() error { return e.error }

type lostReply struct{ error }

func (e lostReply) Unwrap() []error { return []error{e.error, ErrOutcomeUnknown} }

// Settle runs attempt until it succeeds. The attempt must look at the cluster before it writes, and write nothing if
// the work is done, because it runs again after a lost reply, a conflict, throttling or an unreachable webhook.
// The error matches ErrOutcomeUnknown if a reply was lost and no later attempt got an answer.
func (c *Client) Settle(ctx context.Context, attempt func(context.Context) error) error {
	lost := false
	err := c.retry(ctx, worthAnotherLook, func() error {
		err := attempt(ctx)
		lost = errors.Is(err, ErrOutcomeUnknown) || lost && err != nil && (Unreachable(err) || ctx.Err() != nil)
		return err
	})
	if lost {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return err
}

// WebhookDown reports whether the API server refused a request because it could not use an admission or conversion webhook.
func WebhookDown(err error) bool {
	return statusCode(err) != 0 &&
		(strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "conversion webhook for"))
}

// OffSchema reports whether a server-side apply was refused because the object does not fit its kind's schema.
// The API server gives that refusal the status of an internal error.
func OffSchema(err error) bool {
	return statusCode(err) != 0 && strings.Contains(err.Error(), "failed to create typed patch object")
}

// Unreachable reports whether the API server gave no usable answer, as opposed to a refusal.
func Unreachable(err error) bool {
	return mayHaveLanded(err) || statusCode(err) == http.StatusTooManyRequests && !WebhookDown(err)
}

// Silent reports whether the API server gave no answer at all.
func Silent(err error) bool { return errors.As(err, &noReply{}) }

func worthAnotherLook(err error) bool {
	// An API server takes a moment to learn of a CRD's new schema.
	return Unreachable(err) || WebhookDown(err) || OffSchema(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func mayHaveLanded(err error) bool {
	return Silent(err) || statusCode(err) >= http.StatusInternalServerError && !WebhookDown(err) && !OffSchema(err)
}

func statusCode(err error) int32 {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code
	}
	return 0
}

// retry returns the last error, not the context's, so that a timeout still names its cause.
func (c *Client) retry(ctx context.Context, again func(error) bool, attempt func() error) error {
	var failingSince time.Time
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		started := time.Now()
		err := attempt()
		if err == nil || !again(err) {
			return err
		}
		if failingSince.IsZero() {
			// A long attempt was failing for no longer than its last request took.
			failingSince = time.Now().Add(-min(time.Since(started), replyTimeout))
		}
		patience := c.Patience
		if !c.answered.Load() {
			patience = min(patience, firstContact)
		}
		if time.Since(failingSince) >= patience {
			return err
		}
		asked, _ := apierrors.SuggestsClientDelay(err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(max(wait.Jitter(pause, 0.5), time.Duration(asked)*time.Second)):
		}
	}
}
