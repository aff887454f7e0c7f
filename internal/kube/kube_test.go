package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
	"belay/internal/testcluster"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// connect returns a client whose replies are lost whenever lose says so, after the request has landed.
func connect(t *testing.T, lose func(*http.Request) bool) (*kube.Client, string) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	config := cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			reply, err := next.RoundTrip(request)
			if err == nil && lose != nil && lose(request) {
				return nil, errors.Join(errors.New("connection reset"), reply.Body.Close())
			}
			return reply, err
		})
	})
	client, err := kube.New(config)
	require.NoError(t, err)
	return client, cluster.Namespace(t)
}

func ensure(ctx context.Context, client *kube.Client, namespace, name string) error {
	api := kube.For[corev1.ConfigMap](client, kube.ConfigMaps, namespace)
	return client.Settle(ctx, func(ctx context.Context) error {
		live, err := api.Find(ctx, name)
		if live == nil && err == nil {
			_, err = api.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": "yes"}}}, kube.Write{})
		}
		return err
	})
}

func TestALostReplyLeadsToALookAndNotToAResend(t *testing.T) {
	var posts atomic.Int32
	client, namespace := connect(t, func(r *http.Request) bool { return r.Method == http.MethodPost && posts.Add(1) > 0 })
	require.NoError(t, ensure(t.Context(), client, namespace, "a"))
	assert.EqualValues(t, 1, posts.Load())
}

func TestTheOutcomeIsUnknownOnlyAfterAWrite(t *testing.T) {
	var dark atomic.Bool
	client, namespace := connect(t, func(r *http.Request) bool {
		dark.CompareAndSwap(false, r.Method == http.MethodPost)
		return dark.Load()
	})
	client = client.WithPatience(300 * time.Millisecond)
	require.ErrorIs(t, ensure(t.Context(), client, namespace, "a"), kube.ErrOutcomeUnknown)
	err := ensure(t.Context(), client, namespace, "b")
	assert.True(t, kube.Silent(err))
	assert.NotErrorIs(t, err, kube.ErrOutcomeUnknown)
}

func TestTheFenceStopsWritesAlone(t *testing.T) {
	client, namespace := connect(t, nil)
	closed := errors.New("closed")
	client.Fence = func(context.Context) error { return closed }
	require.ErrorIs(t, ensure(t.Context(), client, namespace, "a"), closed)
	_, err := kube.For[corev1.ConfigMap](client, kube.ConfigMaps, namespace).
		Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, kube.Write{DryRun: true})
	assert.NoError(t, err)
}

func TestListsPageAndWatchesFollow(t *testing.T) {
	client, namespace := connect(t, nil)
	const count = 60
	selection := kube.Selection{Labels: "test"}
	api := kube.For[unstructured.Unstructured](client, kube.ConfigMaps, namespace)
	awaited := make(chan error)
	go func() {
		awaited <- api.Await(t.Context(), selection, func(all []*unstructured.Unstructured) (bool, error) { return len(all) == count, nil })
	}()
	for i := range count {
		require.NoError(t, ensure(t.Context(), client, namespace, fmt.Sprint("c", i)))
	}
	require.NoError(t, <-awaited)
	all, err := api.List(t.Context(), selection)
	require.NoError(t, err)
	require.Len(t, all, count)
	assert.Equal(t, "ConfigMap", all[count-1].GetKind())
}

func TestAPageThatIsFetchedAheadNeitherHidesAnErrorNorHoldsOneUp(t *testing.T) {
	client, namespace := connect(t, func(r *http.Request) bool { return r.URL.Query().Has("continue") })
	for i := range 25 {
		require.NoError(t, ensure(t.Context(), client, namespace, fmt.Sprint("c", i)))
	}
	_, err := kube.For[corev1.ConfigMap](client.WithPatience(0), kube.ConfigMaps, namespace).List(t.Context(), kube.Selection{})
	assert.True(t, kube.Silent(err), "the second page was lost: %v", err)

	enough := errors.New("enough")
	patient := kube.For[corev1.ConfigMap](client.WithPatience(time.Hour), kube.ConfigMaps, namespace)
	assert.ErrorIs(t, patient.Each(t.Context(), kube.Selection{}, func(*corev1.ConfigMap) error { return enough }), enough)
}

func TestACeilingHoldsAllButTheUnfencedClient(t *testing.T) {
	var inFlight atomic.Int32
	arrived, release := make(chan struct{}, 10), make(chan struct{})
	client, namespace := connect(t, func(r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/slow") {
			assert.LessOrEqual(t, inFlight.Add(1), int32(2))
			arrived <- struct{}{}
			<-release
			inFlight.Add(-1)
		}
		return false
	})
	client = client.WithCeiling(2)
	var group errgroup.Group
	for range cap(arrived) {
		group.Go(func() error {
			_, err := kube.For[corev1.ConfigMap](client, kube.ConfigMaps, namespace).Find(t.Context(), "slow")
			return err
		})
	}
	<-arrived
	<-arrived
	assert.NoError(t, ensure(t.Context(), client.Unfenced(), namespace, "a"))
	assert.Empty(t, arrived)
	close(release)
	require.NoError(t, group.Wait())
	assert.Len(t, arrived, cap(arrived)-2)
}
