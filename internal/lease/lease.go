// Package lease lets one process at a time change a release.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/kube"
)

const (
	renewEvery  = 2 * time.Second
	writableFor = 6 * time.Second
	freeAfter   = 10 * time.Second
	lookEvery   = 250 * time.Millisecond
)

// ErrLost means that another process holds the Lease now.
var ErrLost = errors.New("this run lost its Lease on the release, and stopped writing")

// ErrUnrenewed means that the API server has been out of reach for too long.
var ErrUnrenewed = errors.New("the Lease on the release cannot be renewed, so this run stopped writing")

// ErrHeld means that the wait for the Lease ended while another process still held it.
var ErrHeld = errors.New("another run holds the release")

// Lease is a held Lease.
type Lease struct {
	client  *kube.Client
	leases  kube.API[coordinationv1.Lease]
	name    string
	holder  string
	renewed atomic.Pointer[time.Time]
	held    context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}
}

// Acquire waits until the Lease is free or ctx ends, takes it, and keeps renewing it until Release.
func Acquire(ctx context.Context, c *kube.Client, namespace, name, who string) (*Lease, error) {
	c = c.Unfenced()
	l := &Lease{client: c, leases: kube.For[coordinationv1.Lease](c, kube.Leases, namespace), name: name, holder: who + " " + rand.Text()[:8]}
	var watched sighting
	for announced := ""; ; {
		rival := ""
		err := c.Settle(ctx, func(ctx context.Context) (err error) {
			rival, err = l.take(ctx, &watched)
			return err
		})
		if err == nil && rival == "" {
			break
		}
		if err != nil && (announced == "" || ctx.Err() == nil) {
			return nil, fmt.Errorf("taking the Lease %s/%s: %s", namespace, name, err.Error())
		}
		if rival != "" && rival != announced {
			slog.Info("Waiting for the Lease, which is held by " + rival)
			announced = rival
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %s", ErrHeld, announced)
		case <-time.After(lookEvery):
		}
	}
	l.held, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.stopped = make(chan struct{})
	go l.keep()
	return l, nil
}

// Taken reports whether a process holds the Lease now.
func Taken(ctx context.Context, c *kube.Client, namespace, name string) (bool, error) {
	live, err := kube.For[coordinationv1.Lease](c, kube.Leases, namespace).Find(ctx, name)
	return live != nil && err == nil && !stale(live), err
}

// sighting is how long a Lease has stood still by our own clock, since the holder's may be ahead or behind.
type sighting struct {
	version string
	since   time.Time
}

func (s *sighting) expired(live *coordinationv1.Lease) bool {
	if s.version != live.ResourceVersion {
		*s = sighting{live.ResourceVersion, time.Now()}
	}
	// However old its stamp looks, the holder may write until the Lease has stood still for writableFor.
	still := time.Since(s.since)
	return still >= freeAfter || still >= writableFor && stale(live)
}

func stale(live *coordinationv1.Lease) bool {
	return live.Spec.RenewTime == nil || time.Since(live.Spec.RenewTime.Time) >= freeAfter
}

func (l *Lease) take(ctx context.Context, watched *sighting) (rival string, err error) {
	live, err := l.leases.Find(ctx, l.name)
	if err != nil {
		return "", err
	}
	if live == nil {
		return "", l.stamp(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name}})
	}
	if holder := holderOf(live); holder != "" && holder != l.holder && !watched.expired(live) {
		return holder, nil
	}
	return "", l.stamp(ctx, live)
}

func (l *Lease) stamp(ctx context.Context, live *coordinationv1.Lease) (err error) {
	now := metav1.NowMicro()
	live.Spec.HolderIdentity, live.Spec.RenewTime, live.Spec.LeaseDurationSeconds = &l.holder, &now, new(int32(freeAfter.Seconds()))
	if live.ResourceVersion == "" {
		_, err = l.leases.Create(ctx, live, kube.Write{})
	} else {
		_, err = l.leases.Update(ctx, l.name, live, kube.Write{})
	}
	if err == nil {
		l.renewed.Store(&now.Time)
	}
	return err
}

func (l *Lease) keep() {
	defer close(l.stopped)
	for {
		select {
		case <-l.held.Done():
			return
		case <-time.After(time.Until(l.renewed.Load().Add(renewEvery))):
		}
		if err := l.renew(); errors.Is(err, ErrLost) {
			l.end(err)
		} else if err != nil && l.held.Err() == nil {
			time.Sleep(lookEvery)
		}
	}
}

func (l *Lease) renew() error {
	ctx, cancel := context.WithTimeout(l.held, writableFor)
	defer cancel()
	live, err := l.leases.Find(ctx, l.name)
	if err != nil {
		return err
	}
	if live == nil || holderOf(live) != l.holder {
		return ErrLost
	}
	return l.stamp(ctx, live)
}

// Held ends, with ErrLost as its cause, when another process takes the Lease.
func (l *Lease) Held() context.Context { return l.held }

// Fence returns once a write is safe. While renewals fail it holds the write back, since an API server
// that restarts leaves the Lease ours.
func (l *Lease) Fence(ctx context.Context) error {
	for began := time.Now(); l.held.Err() == nil && time.Since(*l.renewed.Load()) >= writableFor; {
		if time.Since(began) > l.client.Patience {
			return ErrUnrenewed
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lookEvery):
		}
	}
	return context.Cause(l.held)
}

// Release gives the Lease up. If that fails it frees itself in ten seconds.
func (l *Lease) Release() {
	l.end(errors.New("the Lease was given up"))
	<-l.stopped
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_ = l.client.Settle(ctx, func(ctx context.Context) error {
		live, err := l.leases.Find(ctx, l.name)
		if err != nil || live == nil || holderOf(live) != l.holder {
			return err
		}
		return l.leases.Delete(ctx, l.name, *metav1.NewRVDeletionPrecondition(live.ResourceVersion))
	})
}

func holderOf(live *coordinationv1.Lease) string {
	if live.Spec.HolderIdentity == nil {
		return ""
	}
	return *live.Spec.HolderIdentity
}
