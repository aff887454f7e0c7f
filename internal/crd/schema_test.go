package crd_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/finding"
	"belay/internal/kube"
)

var (
	withLegacy = "v1 " + crdtest.Spec("size: {type: integer}, legacy: {type: string}") + ", status: {type: object}"
	withModern = "v1 " + crdtest.Spec("size: {type: integer}, modern: {type: string}, mode: {type: string, default: auto}") +
		", status: {type: object, properties: {phase: {type: string}}}"
)

func expandedToModern(f *crdtest.Fixture) crd.Transition {
	f.Install(f.Widgets(withLegacy))
	f.Apply("v1", "w1", "spec: {size: 1}")
	transition := f.To(f.Widgets(withModern))
	require.NoError(f, only(crd.Expand(f.Context(), f.Client, transition)))
	f.Holds("v1", "w1", "spec: {size: 1, mode: auto}")
	return transition
}

func TestExpandAcceptsWhatEitherReleaseWrites(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets(`v1 spec: {type: object, x-kubernetes-validations: [{rule: "self.size != 13"}], properties: {
		size: {type: integer, maximum: 100}, mode: {type: string, enum: [old, both]}, legacy: {type: string}}}`))
	require.NoError(t, only(crd.Expand(t.Context(), f.Client, f.To(f.Widgets(
		`v1 spec: {type: object, required: [modern], x-kubernetes-validations: [{rule: "self.size != 13"}, {rule: "self.size < 5"}], properties: {
		size: {type: integer, maximum: 9}, mode: {type: string, enum: [both, new]}, modern: {type: string}}}`)))))
	for name, content := range map[string]string{"old": "spec: {size: 50, mode: old, legacy: x}", "new": "spec: {size: 1, mode: new, modern: x}"} {
		f.Apply("v1", name, content)
		f.Holds("v1", name, content)
	}
	for _, content := range []string{"spec: {size: 13}", "spec: {size: 101}", "spec: {size: 1, mode: neither}"} {
		_, err := f.Objects("v1").Create(t.Context(), f.Widget("v1", "neither", content), kube.Write{})
		assert.Error(t, err, content)
	}
}

func TestExpandFallsBackWhenLooserBoundsCostTooMuch(t *testing.T) {
	f := crdtest.New(t)
	version := func(items, length string) string {
		return "v1 " + crdtest.Spec(`names: {type: array, maxItems: `+items+`, items: {type: string, maxLength: `+length+`},
			x-kubernetes-validations: [{rule: "self.all(a, self.all(b, a.contains(b)))"}]}`)
	}
	f.Install(f.Widgets(version("2", "2000")))
	require.NoError(t, only(crd.Expand(t.Context(), f.Client, f.To(f.Widgets(version("200", "2"))))))
	assert.EqualValues(t, 2, *crd.SchemaOf(f.Live(), "v1").Properties["spec"].Properties["names"].Items.Schema.MaxLength)
}

func TestANewVersionsFieldsSurviveTheOldStorageVersion(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets("v1alpha1 " + counted))
	transition := f.To(f.Widgets("v1alpha1 "+counted, "v1* "+crdtest.Spec("count: {type: integer}, note: {type: string}, extra: {type: string}")))
	require.NoError(t, only(crd.Expand(t.Context(), f.Client, transition)))
	f.Apply("v1", "w1", "spec: {extra: x}")
	require.NoError(t, only(crd.Contract(t.Context(), f.Client, transition)))
	f.Holds("v1", "w1", "spec: {extra: x}")

	require.NoError(t, crd.Retreat(t.Context(), f.Client, transition))
	report, err := crd.Restore(t.Context(), f.Client, transition)
	require.NoError(t, err)
	assert.Equal(t, []string{"warn schema-kept-wide:spec.extra"}, f.Serious(report.Findings))
	f.Holds("v1alpha1", "w1", "spec: {extra: x}")
}

func TestContractDropsOnlyAcceptedValues(t *testing.T) {
	f := crdtest.New(t)
	transition := expandedToModern(f)
	f.Apply("v1", "late", "spec: {legacy: x}")

	report, err := crd.Contract(t.Context(), f.Client, transition)
	require.NoError(t, err)
	require.Equal(t, []string{"warn schema-kept-wide:spec.legacy"}, f.Serious(report.Findings))
	assert.Equal(t, []string{"Widget/default/late"}, report.Findings[0].Examples)
	f.Holds("v1", "late", "spec: {legacy: x, mode: auto}")

	transition.Accept = []string{crd.Lost(f.Live(), "v1", "spec.legacy").ID}
	report, err = crd.Contract(t.Context(), f.Client, transition)
	require.NoError(t, err)
	assert.Empty(t, report.Findings)
	f.Holds("v1", "late", "spec: {mode: auto}")
}

func TestRestoreDropsDefaultsAndStatusOfTheNewRelease(t *testing.T) {
	f := crdtest.New(t)
	transition := expandedToModern(f)
	f.Apply("v1", "w1", "{spec: {size: 2}, status: {phase: Up}}")
	require.NoError(t, crd.Retreat(t.Context(), f.Client, transition))
	report, err := crd.Restore(t.Context(), f.Client, transition)
	require.NoError(t, err)
	require.Len(t, report.Findings, 1)
	assert.Equal(t, finding.StatusDropped, report.Findings[0].Kind())
	assert.Equal(t, transition.Before[0].Spec, f.Live().Spec)
	f.Holds("v1", "w1", "{spec: {size: 2}, status: {}}")
}

func TestGoingBackAfterPromotionDropsTheNewerStatus(t *testing.T) {
	for name, versions := range map[string][2][]string{
		"in one version":  {{withModern}, {withLegacy}},
		"across versions": {{withLegacy, strings.Replace(withModern, "v1", "v2*", 1)}, {withLegacy}},
	} {
		t.Run(name, func(t *testing.T) {
			f := crdtest.New(t)
			f.Install(f.Widgets(versions[0]...))
			f.Apply(crd.Storage(f.Live()), "w1", "{spec: {size: 2}, status: {phase: Up}}")
			transition := f.To(f.Widgets(versions[1]...))
			transition.Returning = true
			require.NoError(t, only(crd.Expand(t.Context(), f.Client, transition)))
			report, err := crd.Contract(t.Context(), f.Client, transition)
			require.NoError(t, err)
			assert.Empty(t, f.Serious(report.Findings))
			f.Holds("v1", "w1", "{spec: {size: 2}, status: {}}")
		})
	}
}

func TestRestoreKeepsAValueWrittenAtTheLastInstant(t *testing.T) {
	f := crdtest.New(t)
	transition := expandedToModern(f)
	require.NoError(t, crd.Retreat(t.Context(), f.Client, transition))
	var once sync.Once
	racing := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, f.Name()) {
			once.Do(func() { f.Apply("v1", "w1", "spec: {size: 1, modern: x}") })
		}
		return next.RoundTrip(r)
	})
	report, err := crd.Restore(t.Context(), racing, transition)
	require.NoError(t, err)
	assert.Equal(t, []string{"warn schema-kept-wide:spec.modern"}, f.Serious(report.Findings))
	f.Holds("v1", "w1", "spec: {size: 1, modern: x, mode: auto}")
}

func TestRestoreLooksAgainIfItsWatchBreaks(t *testing.T) {
	requests := map[string]string{"during the scan": "/widgets", "just before the write": "/customresourcedefinitions/"}
	crdtest.Each(t, requests, func(f *crdtest.Fixture, request string) {
		transition := expandedToModern(f)
		require.NoError(f, crd.Retreat(f.Context(), f.Client, transition))
		var cut atomic.Bool
		var once sync.Once
		stream := endedStream{end: make(chan struct{}), closed: make(chan struct{})}
		breaking := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if r.URL.Query().Has("watch") && !cut.Swap(true) {
				return &http.Response{StatusCode: http.StatusOK, Body: stream}, nil
			}
			answer, err := next.RoundTrip(r)
			if cut.Load() && strings.Contains(r.URL.Path, request) {
				once.Do(func() {
					close(stream.end)
					<-stream.closed
					f.Apply("v1", "w1", "spec: {size: 1, modern: x}")
				})
			}
			return answer, err
		})
		report, err := crd.Restore(f.Context(), breaking, transition)
		require.NoError(f, err)
		assert.Equal(f, []string{"warn schema-kept-wide:spec.modern"}, f.Serious(report.Findings))
		f.Holds("v1", "w1", "spec: {size: 1, modern: x, mode: auto}")
	})
}

// endedStream is a watch that ends on request, and tells when its reader has noticed.
type endedStream struct{ end, closed chan struct{} }

func (s endedStream) Read([]byte) (int, error) {
	<-s.end
	return 0, io.EOF
}

func (s endedStream) Close() error {
	close(s.closed)
	return nil
}

func TestRestoreLeavesANewCRD(t *testing.T) {
	f := crdtest.New(t)
	transition := f.To(f.Widgets(withLegacy))
	report, err := crd.Expand(t.Context(), f.Client, transition)
	require.NoError(t, err)
	assert.Equal(t, []crd.Facts{{Name: f.Name(), Created: true, Served: []string{"v1"}, Storage: "v1", StoredVersions: []string{"v1"}}}, report.CRDs)
	f.Apply("v1", "w1", "spec: {size: 1}")
	require.NoError(t, crd.Retreat(t.Context(), f.Client, transition))
	report, err = crd.Restore(t.Context(), f.Client, transition)
	require.NoError(t, err)
	require.Len(t, report.Findings, 1)
	assert.Equal(t, finding.CRDLeftInPlace, report.Findings[0].Kind())
	f.Holds("v1", "w1", "spec: {size: 1}")
}

func TestAVersionIsDroppedOnlyAfterARewriteWhateverTheStatusSays(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets("v1alpha1 " + counted))
	f.Apply("v1alpha1", "w1", "spec: {count: 1}")
	f.Overwrite(f.Widgets("v1alpha1 "+counted, "v1* "+counted))
	f.PatchCRD("status: {storedVersions: [v1]}", kube.Write{Subresource: "status"})

	transition := f.To(f.Widgets("v1 " + counted))
	assert.Equal(t, []schema.GroupVersionKind{{Group: f.Group, Version: "v1alpha1", Kind: "Widget"}}, crd.Unserved(transition))
	require.NoError(t, only(crd.Expand(t.Context(), f.Client, transition)))
	require.NoError(t, only(crd.Contract(t.Context(), f.Client, transition)))
	assert.Equal(t, map[string]int{"v1": 1}, f.Stored())
	f.Holds("v1", "w1", "spec: {count: 1}")
}
