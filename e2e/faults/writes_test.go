//go:build e2e

package faults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/testcluster"
)

type fault string

const (
	killedBefore fault = "killed-before"
	killedAfter  fault = "killed-after"
	replyLost    fault = "reply-lost"
)

// sampledFaults is about how many cases a run that is not the full one takes.
const sampledFaults = 8

// TestEveryWrite counts the writes of a clean stage, and of a rollback after its smoke test, then breaks each in each way.
func TestEveryWrite(t *testing.T) {
	t.Parallel()
	for name, sequence := range map[string][]string{"upgrade": steps, "rollback": append(slices.Clone(steps[:6]), "rollback")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			counts, total := census(t, sequence)
			for at, step := range sequence {
				if name == "rollback" && step != "rollback" {
					continue
				}
				for write := range counts[at] {
					for i, kind := range []fault{killedBefore, killedAfter, replyLost} {
						// Of the two kills around one write, one is retried and the other rolled back. Which is which alternates.
						retry := name == "rollback" || (write+i)%2 == 0
						t.Run(fmt.Sprintf("%s-%d-%s", step, write+1, kind), func(t *testing.T) {
							harness.Sample(t, float64(sampledFaults)/float64(6*total))
							t.Parallel()
							breakWrite(t, sequence, at, write, kind, retry)
						})
					}
				}
			}
		})
	}
}

func census(t *testing.T, sequence []string) (counts []int, total int) {
	// A cluster's first run also makes Belay's namespace, a write that no later run repeats.
	client, err := kube.New(testcluster.Shared(t).Config())
	require.NoError(t, err)
	require.NoError(t, record.Store{Client: client, Namespace: "belay"}.Prepare(t.Context()))
	u := newUpgrade(t, testcluster.Shared(t), true)
	for _, step := range sequence {
		u.must(step)
		counts = append(counts, len(u.landed())-total)
		total = len(u.landed())
	}
	t.Logf("%d writes: %v in %v", total, counts, sequence)
	return counts, total
}

func breakWrite(t *testing.T, sequence []string, at, write int, kind fault, retry bool) {
	u := newUpgrade(t, testcluster.Shared(t), true)
	u.must(sequence[:at]...)

	var fired atomic.Bool
	reached, killed := make(chan struct{}), make(chan struct{})
	var sent atomic.Int64
	u.set(func(w http.ResponseWriter, r *http.Request, forward func(http.ResponseWriter)) {
		if !isWrite(r) || sent.Add(1) != int64(write+1) {
			forward(w)
			return
		}
		fired.Store(true)
		t.Logf("%s: %s %s", kind, r.Method, r.URL.Path)
		switch kind {
		case replyLost:
			loseReply(forward)
		case killedAfter:
			forward(httptest.NewRecorder())
		case killedBefore:
		}
		close(reached)
		<-killed
	})
	process := u.Start(sequence[at], nil)
	if kind == replyLost {
		require.Zero(t, process.Wait().Exit, "the cluster can be looked at, so a lost reply is no failure")
	} else {
		err := u.Eventually(func() error {
			select {
			case <-reached:
				return nil
			default:
				return fmt.Errorf("%s has not come to write %d", sequence[at], write+1)
			}
		})
		process.Kill()
		close(killed)
		require.NoError(t, err)
	}
	require.True(t, fired.Load())
	u.set(nil)

	if !retry {
		u.must("rollback")
	} else {
		// An engine retries the whole pod, so the steps that are done run again too.
		for _, step := range sequence {
			if step == "rollback" || sequence[at] != "rollback" {
				u.must(step)
			}
		}
	}
	if retry && sequence[at] != "rollback" {
		u.assertNew()
	} else {
		u.assertOld()
	}
}
