package crd_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
)

// kinds defines CRDs that differ only in name.
func kinds(f *crdtest.Fixture, count int, version string) (defs []*crd.CRD) {
	for i := range count {
		def := f.Widgets(version)
		def.Spec.Names.Kind, def.Spec.Names.Plural = fmt.Sprint("Kind", i), fmt.Sprintf("kind%ds", i)
		def.Name = def.Spec.Names.Plural + "." + f.Group
		defs = append(defs, def)
	}
	return defs
}

// No wait ends here until every CRD has reached it, which could never be if a waiting CRD held another back.
func TestNoCRDQueuesBehindTheWaitOfAnother(t *testing.T) {
	const count = 10
	f := crdtest.New(t)
	f.Install(kinds(f, count, withLegacy)...)
	transition := f.To(kinds(f, count, withModern)...)
	transition.Concurrency, transition.Timeout = 2, 2*time.Minute
	holdingBack := func(arrives, waits func(*http.Request) bool) func(*http.Request, http.RoundTripper) (*http.Response, error) {
		var seen sync.Map
		var arrived atomic.Int32
		return func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if arrives(r) {
				if _, again := seen.Swap(r.URL.Path, true); !again {
					arrived.Add(1)
				}
			}
			if waits(r) && arrived.Load() < count {
				return reply(throttled)
			}
			return next.RoundTrip(r)
		}
	}
	writes := func(r *http.Request) bool { return r.Method == http.MethodPut }
	discovers := func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, f.Group+"/v1") }
	watches := func(r *http.Request) bool { return r.URL.Query().Has("watch") }

	require.NoError(t, only(crd.Expand(t.Context(), f.Through(holdingBack(writes, discovers)), transition)))
	report, err := crd.Contract(t.Context(), f.Through(holdingBack(watches, watches)), transition)
	require.NoError(t, err)
	require.Len(t, report.CRDs, count)
	for _, facts := range report.CRDs {
		assert.True(t, facts.Changed, facts.Name)
	}
}
