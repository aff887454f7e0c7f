package crd_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/kube"
)

var (
	counted    = crdtest.Spec("count: {type: integer}, note: {type: string}")
	replicated = crdtest.Spec("replicas: {type: integer}, note: {type: string}")
)

// release is a CRD, and the versions that its operator's webhook converts, if it has one.
type release struct {
	versions, converts []string
}

// journey is an upgrade of one object, which the old release stores in v1alpha1 and the new one in v1.
type journey struct {
	old, next release
	// interim is the storage version until Contract, and field is where v1 has the object's count.
	interim, field string
}

var journeys = map[string]journey{
	"a version is added": {
		release{[]string{"v1alpha1 " + counted}, nil}, release{[]string{"v1alpha1 " + counted, "v1* " + counted}, nil}, "v1alpha1", "count"},
	"the storage version is dropped": {
		release{[]string{"v1alpha1* " + counted, "v1 " + counted}, nil}, release{[]string{"v1 " + counted}, nil}, "v1alpha1", "count"},
	"no version is shared": {
		release{[]string{"v1alpha1 " + counted}, nil}, release{[]string{"v1 " + counted}, nil}, "v1alpha1", "count"},
	"only the new operator converts": {
		release{[]string{"v1alpha1 " + counted}, nil},
		release{[]string{"v1alpha1 " + counted, "v1* " + replicated}, []string{"v1alpha1", "v1"}}, "v1alpha1", "replicas"},
	"only the new operator converts, and no version is shared": {
		release{[]string{"v1alpha1 " + counted}, nil}, release{[]string{"v1 " + replicated}, []string{"v1alpha1", "v1"}}, "v1alpha1", "replicas"},
	"only the old operator converts": {
		release{[]string{"v1alpha1* " + counted, "v1 " + replicated}, []string{"v1alpha1", "v1"}},
		release{[]string{"v1 " + replicated}, nil}, "v1", "replicas"},
	"both convert": {
		release{[]string{"v1alpha1* " + counted, "v1 " + replicated}, []string{"v1alpha1", "v1"}},
		release{[]string{"v1alpha1 " + counted, "v1* " + replicated}, []string{"v1alpha1", "v1"}}, "v1alpha1", "replicas"},
	"each converts other versions": {
		release{[]string{"v1alpha1* " + counted, "v1beta1 " + replicated}, []string{"v1alpha1", "v1beta1"}},
		release{[]string{"v1beta1 " + replicated, "v1* " + replicated}, []string{"v1beta1", "v1"}}, "v1beta1", "replicas"},
}

// trip is a journey under way.
type trip struct {
	*crdtest.Fixture
	journey
	converter  *crdtest.Converter
	transition crd.Transition
	uid        string
}

func (j journey) begin(f *crdtest.Fixture) *trip {
	t := &trip{Fixture: f, journey: j, converter: f.Converter()}
	t.converter.Know(j.old.converts...)
	f.Install(t.define(j.old))
	f.Apply("v1alpha1", "w1", "spec: {count: 3, note: kept}")
	t.uid = string(f.Get("v1alpha1", "w1").GetUID())
	t.transition = f.To(t.define(j.next))
	return t
}

func (t *trip) define(r release) *crd.CRD {
	if r.converts == nil {
		return t.Widgets(r.versions...)
	}
	return t.converter.For(t.Widgets(r.versions...))
}

// steps returns the calls of an upgrade to the release, with its operator taking over between the first two.
func (t *trip) steps(c *kube.Client, transition crd.Transition, to release) []func() error {
	return []func() error{
		func() error { return only(crd.Expand(t.Context(), c, transition)) },
		func() error { t.converter.Know(to.converts...); return crd.Handover(t.Context(), c, transition) },
		func() error { return only(crd.Contract(t.Context(), c, transition)) },
	}
}

func only(_ crd.Report, err error) error { return err }

func (t *trip) rollBack() {
	require.NoError(t, crd.Retreat(t.Context(), t.Client, t.transition))
	t.converter.Know(t.old.converts...)
	require.NoError(t, only(crd.Restore(t.Context(), t.Client, t.transition)))
}

func (t *trip) requireOld() {
	t.Helper()
	t.requireAt(t.old, "v1alpha1", "count")
	require.Equal(t, t.transition.Before[0].Spec, t.Live().Spec)
}

func (t *trip) requireNew() { t.Helper(); t.requireAt(t.next, "v1", t.field) }

func (t *trip) requireAt(r release, version, field string) {
	t.Helper()
	settled := t.To(t.define(r))
	routes, err := settled.Routes()
	require.NoError(t, err)
	require.Equal(t, routes[0].To.Spec, routes[0].From.Spec)
	require.Equal(t, []string{version}, t.Live().Status.StoredVersions)
	require.Equal(t, map[string]int{version: 1}, t.Stored())
	content := fmt.Sprintf("spec: {%s: 3, note: kept}", field)
	t.Holds(version, "w1", content)
	require.Equal(t, t.uid, string(t.Get(version, "w1").GetUID()))
	// This fails if managedFields name a version that is gone.
	t.Apply(version, "w1", content)
}

func TestUpgradeThenUndo(t *testing.T) {
	crdtest.Each(t, journeys, func(f *crdtest.Fixture, j journey) {
		trip := j.begin(f)
		for i, step := range trip.steps(f.Client, trip.transition, j.next) {
			require.NoError(f, step())
			written := f.Live().ResourceVersion
			require.NoError(f, step())
			require.Equal(f, written, f.Live().ResourceVersion, "step %d wrote again", i)
			if i < 2 {
				require.Equal(f, map[string]int{j.interim: 1}, f.Stored())
			}
			for _, version := range crd.Served(f.Live()) {
				f.Get(version, "w1")
			}
		}
		trip.requireNew()
		assert.Equal(f, trip.transition.Run, f.Live().Annotations[kube.RunAnnotation])

		if len(j.next.versions) == 1 && j.next.converts != nil {
			return
		}
		for _, step := range trip.steps(f.Client, f.To(&trip.transition.Before[0]), j.old) {
			require.NoError(f, step())
		}
		trip.requireOld()
	})
}

var errKilled = errors.New("killed")

// dyingAt returns a client that makes no write from the nth on. Dying after a write is dying before the next.
func dyingAt(c *kube.Client, n int32) *kube.Client {
	var writes atomic.Int32
	dying := c.Unfenced()
	dying.Fence = func(context.Context) error {
		if writes.Add(1) >= n {
			return errKilled
		}
		return nil
	}
	return dying
}

func TestRollbackAfterEveryWrite(t *testing.T) {
	crdtest.Each(t, journeys, func(f *crdtest.Fixture, j journey) {
		trip := j.begin(f)
		for n, killed := int32(1), true; killed; n++ {
			killed = false
			for _, step := range trip.steps(dyingAt(f.Client, n), trip.transition, j.next) {
				if err := step(); err != nil {
					require.ErrorIs(f, err, errKilled)
					killed = true
					break
				}
			}
			f.Logf("rolling back before write %d", n)
			trip.rollBack()
			trip.requireOld()
		}
	})
}

func TestEveryWriteCanBeTheLast(t *testing.T) {
	crdtest.Each(t, journeys, func(f *crdtest.Fixture, j journey) {
		trip := j.begin(f)
		// A call that cannot tell whether an object was rewritten repeats that write, so each try gets one more.
		persist := func(call func(*kube.Client) error) {
			err := errKilled
			for n := int32(2); errors.Is(err, errKilled); n++ {
				err = call(dyingAt(f.Client, n))
			}
			require.NoError(f, err)
		}
		for i := range 3 {
			persist(func(c *kube.Client) error { return trip.steps(c, trip.transition, j.next)[i]() })
		}
		trip.requireNew()

		persist(func(c *kube.Client) error { return crd.Retreat(f.Context(), c, trip.transition) })
		trip.converter.Know(j.old.converts...)
		persist(func(c *kube.Client) error { return only(crd.Restore(f.Context(), c, trip.transition)) })
		trip.requireOld()
	})
}

func TestLostRepliesAreLookedInto(t *testing.T) {
	f := crdtest.New(t)
	trip := journeys["each converts other versions"].begin(f)
	var writes atomic.Int32
	lossy := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		reply, err := next.RoundTrip(r)
		if err == nil && r.Method != http.MethodGet && writes.Add(1)%2 == 1 {
			return nil, errors.Join(errors.New("connection reset"), reply.Body.Close())
		}
		return reply, err
	})
	for _, step := range trip.steps(lossy, trip.transition, trip.next) {
		require.NoError(t, step())
	}
	trip.requireNew()
}

func TestRollbackWithTheNewConverterDead(t *testing.T) {
	t.Run("before Contract", func(t *testing.T) {
		trip := journeys["only the new operator converts"].begin(crdtest.New(t))
		for _, step := range trip.steps(trip.Client, trip.transition, trip.next)[:2] {
			require.NoError(t, step())
		}
		trip.Apply("v1", "w1", "spec: {replicas: 3, note: kept}")
		trip.converter.Know()
		trip.rollBack()
		trip.requireOld()
	})
	t.Run("after Contract, the old converter takes over", func(t *testing.T) {
		trip := journeys["both convert"].begin(crdtest.New(t))
		for _, step := range trip.steps(trip.Client, trip.transition, trip.next) {
			require.NoError(t, step())
		}
		trip.converter.Know()
		require.NoError(t, crd.Retreat(t.Context(), trip.Client, trip.transition))
		trip.converter.Know(trip.old.converts...)
		require.NoError(t, only(crd.Restore(t.Context(), trip.Client, trip.transition)))
		trip.requireOld()
	})
	t.Run("after Contract, nothing can convert", func(t *testing.T) {
		trip := journeys["only the new operator converts"].begin(crdtest.New(t))
		for _, step := range trip.steps(trip.Client, trip.transition, trip.next) {
			require.NoError(t, step())
		}
		trip.converter.Know()
		hurried := trip.transition
		hurried.Timeout = 2 * time.Second
		require.ErrorContains(t, crd.Retreat(t.Context(), trip.Client, hurried), "only the new operator can convert")
		require.Error(t, only(crd.Restore(t.Context(), trip.Client, hurried)))
		require.Equal(t, map[string]int{"v1": 1}, trip.Stored(), "nothing was rewritten without its converter")

		trip.converter.Know(trip.next.converts...)
		trip.rollBack()
		trip.requireOld()
	})
}

func TestALossyConverterRewritesNothing(t *testing.T) {
	trip := journeys["only the new operator converts"].begin(crdtest.New(t))
	trip.converter.Forgetful.Store(true)
	for _, step := range trip.steps(trip.Client, trip.transition, trip.next)[:2] {
		require.NoError(t, step())
	}
	report, err := crd.Contract(t.Context(), trip.Client, trip.transition)
	require.ErrorContains(t, err, "Widget/default/w1")
	assert.Equal(t, []string{"block conversion-lossy:spec.note"}, trip.Serious(report.Findings))
	assert.Equal(t, "v1alpha1", crd.Storage(trip.Live()))
	trip.rollBack()
	trip.requireOld()
}
