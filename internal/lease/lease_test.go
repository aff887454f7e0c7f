package lease_test

import (
	"context"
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

func TestALeaseIsFreeOnlyOnceItsHolderHasGoneQuiet(t *testing.T) {
	client, namespace := setUp(t)
	for name, renewed := range map[string]time.Time{"dead": time.Now().Add(-time.Minute), "alive": time.Now().Add(time.Minute)} {
		_, err := kube.For[coordinationv1.Lease](client, kube.Leases, namespace).Create(t.Context(), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), RenewTime: new(metav1.NewMicroTime(renewed))},
		}, kube.Write{})
		require.NoError(t, err)
	}
	held, err := lease.Acquire(t.Context(), client, namespace, "dead", "next")
	require.NoError(t, err)
	held.Release()

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_, err = lease.Acquire(ctx, client, namespace, "alive", "next")
	require.ErrorIs(t, err, lease.ErrHeld)
	assert.ErrorContains(t, err, "another")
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
