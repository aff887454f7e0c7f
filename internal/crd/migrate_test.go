package crd_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/fault"
	"belay/internal/kube"
)

// population is more than the first page of a list holds.
const population = 80

// dueForMigration leaves objects w000 and on stored in v1alpha1, under a CRD that stores v1.
func dueForMigration(f *crdtest.Fixture, objects int) {
	f.Install(f.Widgets("v1alpha1 " + counted))
	var group errgroup.Group
	group.SetLimit(population)
	for i := range objects {
		object := f.Widget("v1alpha1", fmt.Sprintf("w%03d", i), fmt.Sprintf("spec: {count: %d}", i))
		group.Go(func() error {
			_, err := f.Objects("v1alpha1").Create(f.Context(), object, kube.Write{FieldManager: "user"})
			return err
		})
	}
	require.NoError(f, group.Wait())
	f.Overwrite(f.Widgets("v1alpha1 "+counted, "v1* "+counted))
}

func migrate(f *crdtest.Fixture, c *kube.Client) (crd.Report, error) {
	return crd.Migrate(f.Context(), c, []string{f.Name()}, 4)
}

func requireMigrated(f *crdtest.Fixture, objects int) {
	f.Helper()
	require.Equal(f, map[string]int{"v1": objects}, f.Stored())
	require.Equal(f, []string{"v1"}, f.Live().Status.StoredVersions)
	require.NotContains(f, f.Live().Annotations, "belay/rewritten-up-to")
}

func patchesObject(r *http.Request) bool {
	return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/widgets/")
}

var throttled = metav1.Status{Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests}

func reply(status metav1.Status) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	recorder.WriteHeader(int(status.Code))
	status.Status = metav1.StatusFailure
	err := json.NewEncoder(recorder).Encode(status)
	return recorder.Result(), err
}

func TestMigrateChangesNothingButTheStoredVersion(t *testing.T) {
	f := crdtest.New(t)
	dueForMigration(f, population)
	_, err := f.Objects("v1").Patch(t.Context(), "w001", types.MergePatchType, []byte(`{"spec":{"note":"n"}}`), kube.Write{FieldManager: "user"})
	require.NoError(t, err)
	before := f.Get("v1", "w007")

	report, err := migrate(f, f.Client)
	require.NoError(t, err)
	assert.Equal(t, []crd.Facts{{Name: f.Name(), Served: []string{"v1alpha1", "v1"}, Storage: "v1", StoredVersions: []string{"v1"}, Rewritten: population}}, report.CRDs)
	requireMigrated(f, population)
	after := f.Get("v1", "w007")
	assert.Equal(t, before.GetGeneration(), after.GetGeneration())
	assert.Equal(t, crdtest.Content(before.Object), crdtest.Content(after.Object))

	merged := f.Get("v1", "w001").GetManagedFields()
	require.Len(t, merged, 1)
	assert.JSONEq(t, `{"f:spec": {".": {}, "f:count": {}, "f:note": {}}}`, merged[0].FieldsV1.GetRawString())

	_, err = migrate(f, f.Client)
	require.NoError(t, err)
	assert.Equal(t, after.GetResourceVersion(), f.Get("v1", "w007").GetResourceVersion())
	f.Overwrite(f.Widgets("v1 " + counted))
	f.Apply("v1", "w007", "spec: {count: 7}")
}

func TestMigrateResumesAtItsBookmark(t *testing.T) {
	f := crdtest.New(t)
	dueForMigration(f, population)
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	slow := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if patchesObject(r) {
			time.Sleep(100 * time.Millisecond)
		} else if r.Method == http.MethodPatch {
			defer kill()
		}
		return next.RoundTrip(r)
	})
	_, err := crd.Migrate(ctx, slow, []string{f.Name()}, 1)
	require.Error(t, err)
	assert.Equal(t, []string{"v1alpha1", "v1"}, f.Live().Status.StoredVersions)
	left := f.Stored()["v1alpha1"]
	require.True(t, 0 < left && left < population, "%d are left", left)

	report, err := migrate(f, f.Client)
	require.NoError(t, err)
	assert.Equal(t, left, report.CRDs[0].Rewritten)
	requireMigrated(f, population)
}

func TestMigrateAmidEditsThrottlingAndExpiredTokens(t *testing.T) {
	f := crdtest.New(t)
	dueForMigration(f, population)
	var patches, inFlight atomic.Int32
	var expired, crowded atomic.Bool
	var meddle sync.Once
	troubled := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if token := r.URL.Query().Get("continue"); token != "" && !expired.Swap(true) {
			return reply(metav1.Status{Code: http.StatusGone, Reason: metav1.StatusReasonExpired, ListMeta: metav1.ListMeta{Continue: token}})
		}
		if !patchesObject(r) {
			return next.RoundTrip(r)
		}
		defer inFlight.Add(-1)
		crowded.CompareAndSwap(false, inFlight.Add(1) > 4)
		meddle.Do(func() {
			assert.NoError(t, f.Objects("v1").Delete(t.Context(), "w010", metav1.DeleteOptions{}))
			_, err := f.Objects("v1alpha1").Patch(t.Context(), "w011", types.MergePatchType, []byte(`{"spec":{"note":"edited"}}`), kube.Write{FieldManager: "editor"})
			assert.NoError(t, err)
		})
		if patches.Add(1)%5 == 0 {
			return reply(throttled)
		}
		return next.RoundTrip(r)
	})
	_, err := migrate(f, troubled)
	require.NoError(t, err)
	assert.True(t, expired.Load())
	assert.False(t, crowded.Load())
	requireMigrated(f, population-1)
	f.Holds("v1", "w011", "spec: {count: 11, note: edited}")
	for _, entry := range f.Get("v1", "w011").GetManagedFields() {
		assert.Equal(t, "v1", path.Base(entry.APIVersion), entry.Manager)
	}
}

func TestMigrateStartsOverIfTheStorageVersionMoves(t *testing.T) {
	f := crdtest.New(t)
	dueForMigration(f, 10)
	var patches atomic.Int32
	flipping := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if patchesObject(r) && patches.Add(1) == 10 {
			f.Overwrite(f.Widgets("v1alpha1 "+counted, "v1 "+counted, "v2* "+counted))
		}
		return next.RoundTrip(r)
	})
	_, err := crd.Migrate(t.Context(), flipping, []string{f.Name()}, 1)
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"v2": 10}, f.Stored())
	assert.Equal(t, []string{"v2"}, f.Live().Status.StoredVersions)
}

func TestMigrateWaitsForAnAPIServerThatLearnsLate(t *testing.T) {
	f := crdtest.New(t)
	dueForMigration(f, 1)
	var asked atomic.Int32
	late := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if path.Base(r.URL.Path) == "v1" && asked.Add(1) < 9 && asked.Load()%2 == 0 {
			return reply(metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound})
		}
		assert.False(t, patchesObject(r) && asked.Load() < 9, "an object was rewritten while an API server lagged")
		return next.RoundTrip(r)
	})
	_, err := migrate(f, late)
	require.NoError(t, err)
	requireMigrated(f, 1)
}

func TestMigrateNoticesThatItsFirstWritesChangedNothing(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets("v1alpha1* "+counted, "v1 "+counted))
	for i := range 5 {
		f.Apply("v1", fmt.Sprint("w", i), "spec: {count: 1}")
	}
	f.Overwrite(f.Widgets("v1alpha1 "+counted, "v1* "+counted))
	var patches atomic.Int32
	lagging := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if patchesObject(r) && patches.Add(1) <= 3 {
			r = r.Clone(r.Context())
			r.URL.RawQuery += "&dryRun=All"
		}
		return next.RoundTrip(r)
	})
	_, err := crd.Migrate(t.Context(), lagging, []string{f.Name()}, 1)
	require.NoError(t, err)
	requireMigrated(f, 5)
}

func TestMigrateNeverTrimsAfterARefusal(t *testing.T) {
	f := crdtest.New(t)
	dueForMigration(f, 5)
	denying := func(suffixes ...string) *kube.Client {
		return f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			for _, suffix := range suffixes {
				if patchesObject(r) && strings.HasSuffix(r.URL.Path, suffix) {
					return reply(metav1.Status{Code: http.StatusForbidden, Message: `admission webhook "guard.example.test" denied the request: hunter2 is weak`})
				}
			}
			return next.RoundTrip(r)
		})
	}
	report, err := migrate(f, denying("/w002", "/w002/status"))
	require.ErrorContains(t, err, "Widget/default/w002")
	assert.ErrorContains(t, err, "guard.example.test")
	assert.NotContains(t, fmt.Sprint(report, err), "hunter2")
	assert.Equal(t, map[string]int{"v1alpha1": 1, "v1": 4}, f.Stored())
	assert.Equal(t, []string{"v1alpha1", "v1"}, f.Live().Status.StoredVersions)

	report, err = migrate(f, denying("/w002"))
	require.NoError(t, err)
	assert.Equal(t, []string{"warn managers-stale"}, f.Serious(report.Findings))
	requireMigrated(f, 5)
}

func TestMigrateRefusesToLoseAValue(t *testing.T) {
	f := crdtest.New(t)
	dueForMigration(f, 3)
	f.Overwrite(f.Widgets("v1alpha1 "+counted, "v1* "+replicated))
	report, err := migrate(f, dyingAt(f.Client, 1))
	require.ErrorIs(t, err, fault.ErrBlocked)
	require.Equal(t, []string{"block value-lost:spec.count"}, f.Serious(report.Findings))
	assert.Equal(t, 3, report.Findings[0].Count)

	_, err = crd.Migrate(t.Context(), f.Client, []string{f.Name()}, 0, report.Findings[0].ID)
	require.NoError(t, err)
	requireMigrated(f, 3)
}

func TestMigrateThroughAWebhook(t *testing.T) {
	crdtest.Each(t, map[string]bool{"faithful": false, "forgetful": true}, func(f *crdtest.Fixture, forgetful bool) {
		converter := f.Converter()
		converter.Know("v1alpha1", "v1")
		converter.Forgetful.Store(forgetful)
		f.Install(f.Widgets("v1alpha1 " + counted))
		f.Apply("v1alpha1", "w1", "spec: {count: 3, note: kept}")
		f.Overwrite(converter.For(f.Widgets("v1alpha1 "+counted, "v1* "+replicated)))

		if _, err := migrate(f, f.Client); forgetful {
			require.ErrorIs(f, err, fault.ErrBlocked)
			require.Equal(f, map[string]int{"v1alpha1": 1}, f.Stored())
		} else {
			require.NoError(f, err)
			requireMigrated(f, 1)
		}
		f.Holds("v1alpha1", "w1", "spec: {count: 3, note: kept}")
	})
}

func TestMigrateNamesAnUnknownCRD(t *testing.T) {
	f := crdtest.New(t)
	_, err := migrate(f, f.Client)
	require.ErrorIs(t, err, fault.ErrBadInput)
	assert.ErrorContains(t, err, f.Name())
}
