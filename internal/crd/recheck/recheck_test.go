package recheck_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/crd/recheck"
	"belay/internal/crd/shape"
	"belay/internal/crdcheck"
)

var (
	old = "v1 " + crdtest.Spec(`mode: {type: string, enum: [old, both]}, port: {type: integer}, size: {type: integer, maximum: 9}`)
	// next allows a larger size, except that 5 breaks a CEL rule.
	next = "v1 " + crdtest.Spec(`mode: {type: string, enum: [both, new]}, port: {type: string},
		size: {type: integer, maximum: 20, x-kubernetes-validations: [{rule: "self != 5"}]}`)
)

var written = map[string]string{
	"old-mode": "spec: {mode: old}", "old-port": "spec: {port: 80}", "old-size": "spec: {size: 5}",
	"new-mode": "spec: {mode: new}", "new-port": "spec: {port: http}", "new-size": "spec: {size: 15}",
	"both": "spec: {mode: both, size: 1}",
}

// midRun leaves the written objects, and one from earlier days that suits neither.
func midRun(f *crdtest.Fixture) crd.Transition {
	f.Install(f.Widgets("v1 " + crdtest.Spec("size: {type: integer}")))
	f.Apply("v1", "neither", "spec: {size: 99}")
	f.Overwrite(f.Widgets(old))
	transition := f.To(f.Widgets(next))
	_, err := crd.Expand(f.Context(), f.Client, transition)
	require.NoError(f, err)
	for name, content := range written {
		f.Apply("v1", name, content)
	}
	return transition
}

func TestWhatOnlyTheOtherReleaseAcceptsIsKeptAndReported(t *testing.T) {
	crdtest.Each(t, map[string]string{"promote": "old", "rollback": "new"}, func(f *crdtest.Fixture, stranded string) {
		transition, narrow := midRun(f), crd.Contract
		if stranded == "new" {
			narrow = crd.Restore
		}
		_, err := narrow(f.Context(), f.Client, transition)
		require.NoError(f, err)

		found := recheck.Objects(f.Context(), f.Client, transition)
		require.Equal(f, []string{"warn left-invalid:spec.mode", "warn left-invalid:spec.port", "warn left-invalid:spec.size"}, f.Serious(found))
		for i, field := range []string{"mode", "port", "size"} {
			assert.Equal(f, []string{"Widget/default/" + stranded + "-" + field}, found[i].Examples)
		}
		for name, content := range written {
			f.Holds("v1", name, content)
		}

		transition.Accept = []string{"value-invalid:" + f.Name() + ":spec.mode", "value-retyped:" + f.Name() + ":spec.port"}
		assert.Equal(f, []string{"warn left-invalid:spec.size"}, f.Serious(recheck.Objects(f.Context(), f.Client, transition)))
	})
}

func TestObjectsAreListedOnlyForStricterRules(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets(old))
	blind := f.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/widgets") {
			return nil, assert.AnError
		}
		return next.RoundTrip(r)
	}).WithPatience(0)
	assert.Empty(t, recheck.Objects(t.Context(), blind, f.To(f.Widgets(strings.Replace(old, "maximum: 9", "maximum: 9, default: 1, description: Pods.", 1)))))
	assert.Equal(t, []string{"warn objects-unreadable"}, f.Serious(recheck.Objects(t.Context(), blind, f.To(f.Widgets(next)))))
}

func TestStricterMissesNoRefusal(t *testing.T) {
	f := crdtest.New(t)
	server, err := crdcheck.ServerOf(t.Context(), f.Client)
	require.NoError(t, err)
	predictor := func(schema shape.Schema) *crdcheck.Predictor {
		def := f.Widgets("v1")
		def.Spec.Versions[0].Schema.OpenAPIV3Schema = &schema
		p, err := server.Predictor(def, "v1")
		require.NoError(t, err)
		return p
	}
	tried := 0
	for seed := range uint64(1000) {
		d := crdtest.NewDice(seed)
		before := d.Schema()
		after := d.Changed(before)
		if shape.Stricter(&after, &before) {
			continue
		}
		was, is := predictor(before), predictor(after)
		for range 10 {
			object, _ := d.Value(before).(map[string]any)
			if stored := was.Predict(t.Context(), object); len(stored.Violations) == 0 {
				tried++
				require.Empty(t, is.Predict(t.Context(), stored.Object).Violations, "seed %d", seed)
			}
		}
	}
	assert.Greater(t, tried, 500)
}
