package lease_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/lease"
	"belay/internal/testcluster"
)

func setUp(t *testing.T) (*kube.Client, string) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	return client, cluster.Namespace(t)
}

func TestContendersTakeTurns(t *testing.T) {
	client, namespace := setUp(t)
	var holders, turns atomic.Int32
	var contenders sync.WaitGroup
	for range 5 {
		contenders.Go(func() {
			held, err := lease.Acquire(t.Context(), client, namespace, "release", "contender")
			if !assert.NoError(t, err) {
				return
			}
			defer held.Release()
			assert.EqualValues(t, 1, holders.Add(1))
			time.Sleep(50 * time.Millisecond)
			holders.Add(-1)
			turns.Add(1)
		})
	}
	contenders.Wait()
	assert.EqualValues(t, 5, turns.Load())
}

// plant leaves a Lease as a holder whose clock is off by so much would.
func plant(t *testing.T, client *kube.Client, namespace string, skew time.Duration) {
	_, err := kube.For[coordinationv1.Lease](client, kube.Leases, namespace).Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "release"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), RenewTime: new(metav1.NewMicroTime(time.Now().Add(skew)))},
	}, kube.Write{})
	require.NoError(t, err)
}

func TestALeaseIsFreeOnlyOnceItHasStoodStill(t *testing.T) {
	t.Parallel()
	for skew, atLeast := range map[time.Duration]time.Duration{-time.Hour: 6 * time.Second, time.Hour: 10 * time.Second} {
		t.Run(skew.String(), func(t *testing.T) {
			client, namespace := setUp(t)
			plant(t, client, namespace, skew)
			began := time.Now()
			held, err := lease.Acquire(t.Context(), client, namespace, "release", "next")
			require.NoError(t, err)
			defer held.Release()
			assert.GreaterOrEqual(t, time.Since(began), atLeast)
		})
	}
}

type transport func(*http.Request) (*http.Response, error)

func (send transport) RoundTrip(request *http.Request) (*http.Response, error) { return send(request) }

func TestAWaitThatEndsNamesTheHolder(t *testing.T) {
	client, namespace := setUp(t)
	plant(t, client, namespace, 0)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config, looked := client.Config(), false
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(request *http.Request) (*http.Response, error) {
			if looked {
				cancel()
				return nil, ctx.Err()
			}
			reply, err := next.RoundTrip(request)
			looked = err == nil && reply.StatusCode == http.StatusOK
			return reply, err
		})
	})
	impatient, err := kube.New(config)
	require.NoError(t, err)
	_, err = lease.Acquire(ctx, impatient, namespace, "release", "next")
	require.ErrorIs(t, err, lease.ErrHeld)
	assert.ErrorContains(t, err, ": another")
}

func TestAStolenLeaseClosesTheFence(t *testing.T) {
	client, namespace := setUp(t)
	held, err := lease.Acquire(t.Context(), client, namespace, "release", "first")
	require.NoError(t, err)
	require.NoError(t, held.Fence(t.Context()))

	leases := kube.For[coordinationv1.Lease](client, kube.Leases, namespace)
	_, err = leases.Patch(t.Context(), "release", types.MergePatchType, []byte(`{"spec": {"holderIdentity": "second"}}`), kube.Write{})
	require.NoError(t, err)
	<-held.Held().Done()
	require.ErrorIs(t, held.Fence(t.Context()), lease.ErrLost)

	held.Release()
	live, err := leases.Get(t.Context(), "release")
	require.NoError(t, err)
	assert.Equal(t, "second", *live.Spec.HolderIdentity)
}
