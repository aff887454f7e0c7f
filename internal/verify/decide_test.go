package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/workload"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.Unmarshal([]byte(text), value))
	return value
}

func readChecks(text string) ([]profile.Check, error) {
	var p profile.Profile
	if err := profile.Decode([]byte("checks: ["+text+"]"), &p); err != nil {
		return nil, err
	}
	return p.Checks, Validate(p.Checks)
}

func TestBadChecksAreRefused(t *testing.T) {
	const object = "object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}"
	for text, cause := range map[string]string{
		`{name: a}`: "exactly one of canary",
		`{name: a, helmTest: {}, http: {url: "http://h"}}`:                                                       "exactly one of canary",
		`{name: Not Valid, helmTest: {}}`:                                                                        "lower-case",
		`{name: a, helmTest: {}}, {name: a, http: {url: "http://h"}}`:                                            "two checks are named",
		`{name: a, canary: {object: {kind: ConfigMap}, until: "true"}}`:                                          "needs apiVersion",
		`{name: a, canary: {` + object + `, until: "self.("}}`:                                                   "Syntax error",
		`{name: a, canary: {` + object + `, until: "status.ready"}}`:                                             "undeclared reference",
		`{name: a, canary: {` + object + `, until: "1 + 1"}}`:                                                    "true or false",
		`{name: a, http: {url: "ftp://h"}}`:                                                                      "http:// or https://",
		`{name: a, http: {url: "http://me:hunter2@h"}}`:                                                          "put them in a Secret",
		`{name: a, http: {service: {name: s}}}`:                                                                  "port",
		`{name: a, http: {service: {name: s, port: 80, path: /a/%2e%2e/b}}}`:                                     `cannot hold ".."`,
		`{name: a, http: {service: {name: s, port: 80}, secret: x}}`:                                             "secret needs url",
		`{name: a, http: {service: {name: s, port: 80}, headers: {Authorization: x}}}`:                           "needs url",
		`{name: a, promql: {url: "http://h", query: up, min: 2, max: 1}}`:                                        "min is above max",
		`{name: a, job: {spec: {template: {spec: {containers: [{name: c, imag: x}]}}}}}`:                         "imag",
		`{name: a, job: {spec: {}}}`:                                                                             "containers is empty",
		`{name: a, canary: {` + object + `, until: "true"}}, {name: b, canary: {` + object + `, until: "true"}}`: "the same canary",
	} {
		_, err := readChecks(text)
		require.ErrorContains(t, err, cause, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnAbsentFieldMeansNotYet(t *testing.T) {
	until, err := compile("self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True') && self.status.size >= 1.5")
	require.NoError(t, err)
	for text, met := range map[string]bool{
		`{}`:             false,
		`{status: null}`: false,
		`{status: {conditions: [{type: Ready}]}}`:                              false,
		`{status: {size: 1, conditions: [{type: Ready, status: "True"}]}}`:     false,
		`{status: {size: 2, conditions: [{}, {type: Ready, status: "True"}]}}`: true,
	} {
		assert.Equal(t, met, until.unmet(*parse[map[string]any](t, text)) == nil, text)
	}
}

func TestHealth(t *testing.T) {
	for status, want := range map[string]health{
		`null`:                   unknown,
		`"a string"`:             unknown,
		`{conditions: {a: map}}`: unknown,
		`{conditions: [{type: Ready, status: "True"}]}`:                                      healthy,
		`{conditions: [{type: Ready, status: Unknown}]}`:                                     unhealthy,
		`{conditions: [{type: Ready, status: "True"}, {type: Degraded, status: "True"}]}`:    unhealthy,
		`{conditions: [{type: Available, status: "True"}, {type: Failed, status: "False"}]}`: healthy,
		`{conditions: [{type: Succeeded, status: "False"}]}`:                                 unknown,
		`{phase: Running}`:                                                       healthy,
		`{phase: Ready, health: red}`:                                            unhealthy,
		`{phase: Failed, finishedAt: today}`:                                     ended,
		`{phase: failed, stoppedAt: today}`:                                      ended,
		`{phase: failed, stoppedAt: ""}`:                                         unhealthy,
		`{failureTime: today, conditions: [{type: Ready, status: "False"}]}`:     ended,
		`{lastFailureTime: today, conditions: [{type: Ready, status: "False"}]}`: unhealthy,
		`{ready: false}`:                                                         unhealthy,
	} {
		got, _ := healthOf(parse[customResource](t, "status: "+status))
		assert.Equal(t, want, got, status)
	}
}

func TestEditedSince(t *testing.T) {
	since := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	entry := func(manager, year, field string) string {
		return fmt.Sprintf(`{manager: %s, time: "%s-06-01T00:00:00Z", fieldsV1: {"f:%s": {}}},`, manager, year, field)
	}
	for entries, want := range map[string]bool{
		entry("kubectl", "2030", "spec"):                            true,
		entry("kubectl", "2029", "spec"):                            false,
		entry("kubectl", "2030", "metadata"):                        false,
		entry("helm", "2030", "spec"):                               false,
		entry("op", "2030", "spec") + entry("op", "2030", "status"): false,
	} {
		assert.Equal(t, want, editedSince(parse[customResource](t, "metadata: {managedFields: ["+entries+"]}"), since), entries)
	}
}

func TestADigestForgetsNothingAndStaysSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size, maxMistakes := range map[int]int{0: 0, 1: 0, 5000: 1, 100_000: 400} {
		var texts []string
		var keys []digestKey
		for range size {
			texts = append(texts, fmt.Sprint(random.Uint64()))
			keys = append(keys, keyOf(texts[len(texts)-1]))
		}
		stored, err := json.Marshal(Baseline{Census: Census{Excused: newDigest(keys)}})
		require.NoError(t, err)
		assert.Less(t, len(stored), 140_000)
		d := parse[Baseline](t, string(stored)).Census.Excused
		for _, text := range texts {
			require.True(t, d.has(text))
		}
		mistakes := 0
		for i := range 10_000 {
			if d.has(fmt.Sprint("stranger", i)) {
				mistakes++
			}
		}
		assert.LessOrEqual(t, mistakes, maxMistakes, size)
	}
}

func TestOnlyTheNamedWebhookIsJudged(t *testing.T) {
	for text, want := range map[string]reply{
		`failed calling webhook "w.example.test": no endpoints`:       down,
		`failed calling webhook "other.example.test": no endpoints`:   notReached,
		`admission webhook "w.example.test" denied the request: no`:   denied,
		`admission webhook "w.example.test" does not support dry run`: notReached,
		`Widget "belay-dry-run" is invalid: spec: Required value`:     notReached,
	} {
		assert.Equal(t, want, classify(errors.New(text), "w.example.test"), text)
	}
}

func TestRestartsCountFromTheFirstLook(t *testing.T) {
	look := func(uid string, restarts int) []workload.State {
		p := parse[corev1.Pod](t, fmt.Sprintf("{metadata: {uid: %s}, status: {containerStatuses: [{restartCount: %d}]}}", uid, restarts))
		return []workload.State{{New: []*corev1.Pod{p}}}
	}
	flapping := Baseline{Workloads: []NotedWorkload{{Pods: []NotedPod{{UID: "a", Restarts: 1}}}}}
	for name, tc := range map[string]struct {
		second   []workload.State
		baseline Baseline
		want     []string
	}{
		"steady":                   {second: look("a", 1)},
		"restarted":                {second: look("a", 2), want: []string{"block operator-restarted"}},
		"evicted":                  {second: look("b", 0)},
		"replacement restarted":    {second: look("b", 1), baseline: flapping, want: []string{"block operator-restarted"}},
		"restarted before as well": {second: look("a", 2), baseline: flapping, want: []string{"warn existing-fault"}},
	} {
		watch := restartWatch{limit: 1}
		assert.Empty(t, watch.update(look("a", 1), tc.baseline), name)
		assert.Equal(t, tc.want, summarise(Report{Findings: watch.update(tc.second, tc.baseline)}), name)
	}
}

func TestARenewalCountsOnlyInTheSameHands(t *testing.T) {
	const now = 1000
	held := func(uid types.UID, acquired, renewed int64) []workload.Lock {
		return []workload.Lock{{Holder: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}}, Acquired: time.Unix(acquired, 0), Renewed: time.Unix(renewed, 0)}}
	}
	for name, tc := range map[string]struct {
		first, second []workload.Lock
		renewed       bool
	}{
		"renewed before the first look":   {held("a", now-1, now), held("a", now-1, now), false},
		"renewed since":                   {held("a", now-1, now), held("a", now-1, now+2), true},
		"only acquired":                   {held("a", now-1, now), held("b", now+1, now+1), false},
		"acquired and renewed":            {nil, held("b", now+1, now+2), true},
		"taken with the old acquire time": {held("a", 1, now), held("b", 1, now+2), false},
	} {
		e := election{first: map[string]time.Time{}}
		assert.Empty(t, e.sight(tc.first, time.Unix(now, 0)), name)
		assert.Equal(t, tc.renewed, len(e.sight(tc.second, time.Unix(now+2, 0))) == 1, name)
	}
}

func TestWorthTrying(t *testing.T) {
	secrets, configMaps := kube.Resource{GroupVersionResource: kube.Secrets, Namespaced: true}, kube.Resource{GroupVersionResource: kube.ConfigMaps, Namespaced: true}
	for rule, want := range map[string][2]bool{
		`{resources: [secrets]}`:             {true, false},
		`{resources: ["secrets/*"]}`:         {true, false},
		`{resources: [secrets/status]}`:      {false, false},
		`{resources: ["*/*"]}`:               {false, true},
		`{resources: ["*"], scope: Cluster}`: {false, false},
	} {
		parsed := *parse[admissionv1.Rule](t, rule)
		assert.Equal(t, want, [2]bool{worthTrying(parsed, secrets), worthTrying(parsed, configMaps)}, rule)
	}
	assert.False(t, worthTrying(admissionv1.Rule{Resources: []string{"*"}}, kube.Resource{GroupVersionResource: kube.MutatingWebhooks}))
}

func TestAReplyThatIsNotFromPrometheusNeverPasses(t *testing.T) {
	for _, body := range []string{"", "<html>", "{}", `{"status":"error","error":"overloaded"}`} {
		_, _, err := readSamples(200, []byte(body))
		require.Error(t, err, body)
		assert.NotErrorIs(t, err, fault.ErrBadInput, "it may pass, so it is worth another try")
	}
}

func TestPrometheusWarningsArePassedOn(t *testing.T) {
	samples, warnings, err := readSamples(200, []byte(`{"status":"success","warnings":["a store is down"],"data":{"resultType":"scalar","result":[1,"1"]}}`))
	require.NoError(t, err)
	assert.Len(t, samples, 1)
	assert.Equal(t, []string{"a store is down"}, warnings)
}
