package web

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	attempts    = 5
	firstPause  = 200 * time.Millisecond
	longestWait = time.Minute
	// firstLimitPause is for a rate limit that does not say how long it lasts. Few count in less than seconds.
	firstLimitPause = time.Second
	// firstWordedPause is what GitHub asks for after such a limit. It may ban a client that goes on.
	firstWordedPause = time.Minute
)

// Retry calls attempt again after a passing fault: no answer, a 5xx, or a rate limit of at most a minute.
// An attempt that writes must look first at what the last one did.
func Retry[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	for made := 1; ; made++ {
		result, err := attempt()
		pause, again := pauseAfter(err, made)
		deadline, bounded := ctx.Deadline()
		if !again || made == attempts || bounded && pause >= time.Until(deadline) {
			return result, err
		}
		if pause > 2*time.Second {
			slog.Info("Waiting for a server's rate limit.", "wait", pause.Round(time.Second))
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(pause):
		}
	}
}

func pauseAfter(err error, made int) (pause time.Duration, again bool) {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		pause = refusal.pause(made)
		passing := refusal.Limited || refusal.Status >= 500 || refusal.Status == http.StatusRequestTimeout
		return pause, passing && pause <= longestWait
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return 0, false
	}
	// Timeouts are slow, so they get one more attempt only.
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() && made > 1 {
		return 0, false
	}
	return firstPause << (made - 1), Unanswered(err)
}

func (e *StatusError) pause(made int) time.Duration {
	switch {
	case !e.Limited || e.Wait > 0:
		return max(e.Wait, firstPause<<(made-1))
	case e.worded:
		return firstWordedPause << (made - 1)
	}
	return firstLimitPause << (made - 1)
}

// Unanswered reports whether a request got no reply.
func Unanswered(err error) bool {
	_, unanswered := errors.AsType[unreachable](err)
	return unanswered
}
