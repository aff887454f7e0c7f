//go:build e2e

package faults

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/internal/testcluster"
)

func TestBurstsOfErrorsAreOutlasted(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, testcluster.Shared(t), true)
	var mu sync.Mutex
	random, remaining, refused := rand.New(rand.NewPCG(1, 2)), 0, 0
	u.set(func(w http.ResponseWriter, r *http.Request, forward func(http.ResponseWriter)) {
		mu.Lock()
		if remaining == 0 && random.IntN(12) == 0 {
			remaining = 1 + random.IntN(4)
		}
		failing, kind := remaining > 0, random.IntN(3)
		if failing {
			remaining, refused = remaining-1, refused+1
		}
		mu.Unlock()
		switch {
		case !failing:
			forward(w)
		case kind == 0:
			http.Error(w, "slow down", http.StatusTooManyRequests)
		case kind == 1 && isWrite(r):
			forward(httptest.NewRecorder())
			fallthrough
		default:
			http.Error(w, "etcdserver: request timed out", http.StatusInternalServerError)
		}
	})
	u.must(steps...)
	u.assertNew()
	u.Env["BELAY_UNDO"] = "last"
	u.NewRun()
	u.must("rollback")
	u.assertOld()
	mu.Lock()
	defer mu.Unlock()
	assert.Greater(t, refused, 30)
}

// The API server is killed right after a write of the release, and again in the middle of the storage migration.
func TestAPIServerRestart(t *testing.T) {
	server := testcluster.Private(t)
	t.Setenv("KUBECONFIG", server.Kubeconfig)
	u := newUpgrade(t, server.Cluster, false)
	var afterSettings, afterWidget sync.Once
	var restarts atomic.Int32
	// The steps can come to the second write before the API server calls itself ready.
	var restarting sync.Mutex
	u.set(func(w http.ResponseWriter, r *http.Request, forward func(http.ResponseWriter)) {
		restart := false
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/settings") {
			afterSettings.Do(func() { restart = true })
		} else if isWrite(r) && strings.Contains(r.URL.Path, "/widgets/w1") {
			afterWidget.Do(func() { restart = true })
		}
		if !restart {
			forward(w)
			return
		}
		forward(httptest.NewRecorder())
		restarting.Lock()
		server.StopAPIServer()
		go func() {
			defer restarting.Unlock()
			assert.NoError(t, server.StartAPIServer(t.Context()))
			restarts.Add(1)
		}()
		panic(http.ErrAbortHandler)
	})
	u.must(steps...)
	require.Eventually(t, func() bool { return restarts.Load() == 2 }, harness.Patience, harness.Patience/100)
	u.assertNew()
}

func TestOutcomeIsUnknownWhileTheClusterCannotBeSeen(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, testcluster.Shared(t), false)
	u.must(steps[:4]...)
	var dark atomic.Bool
	u.set(func(w http.ResponseWriter, r *http.Request, forward func(http.ResponseWriter)) {
		switch {
		case dark.Load():
			panic(http.ErrAbortHandler)
		case isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/settings"):
			dark.Store(true)
			loseReply(forward)
		default:
			forward(w)
		}
	})
	result := u.Step("apply", harness.Env{"BELAY_TIMEOUT": "8s"})
	assert.Equal(t, 4, result.Exit)
	assert.Equal(t, "outcome-unknown", result.State)
	require.NoError(t, u.Has("ConfigMap/settings", "data.version", "1.1.0"), "the write did land")

	u.set(nil)
	u.must("rollback")
	u.assertOld()
}
