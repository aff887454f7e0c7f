package profile

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEnvironmentLiesOverTheProfile(t *testing.T) {
	p, err := Parse([]byte(`
release: widget
namespace: widgets
values: {image: {tag: a, pull: always}, old: null}
accept: [one]
checks: [{name: shared, helmTest: {}}, {name: replaced, helmTest: {}}]
environments:
  - name: staging
  - name: production
    kubeconfigSecret: production
    namespace: live
    values: {image: {tag: b}, gone: null}
    accept: [two]
    checks: [{name: replaced, http: {url: 'https://widget.example.test'}}]`))
	require.NoError(t, err)
	production, err := p.In("production")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"image": map[string]any{"tag": "b", "pull": "always"}, "old": nil, "gone": nil}, production.Values)
	assert.Equal(t, []string{"widget", "live", "one", "two"}, append([]string{production.Release, production.Namespace}, production.Accept...))
	require.Len(t, production.Checks, 2)
	assert.NotNil(t, production.Checks[1].HTTP)
	assert.Empty(t, production.Environments, "a cluster's record must not hold the values of others")

	staging, err := p.In("staging")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"image": map[string]any{"tag": "a", "pull": "always"}, "old": nil}, staging.Values)
	assert.NotNil(t, staging.Checks[1].HelmTest)

	_, err = p.In("prod")
	assert.ErrorContains(t, err, "[staging production]")
}

func TestEnvironmentsThatMakeNoSenseAreRefused(t *testing.T) {
	const gitops = "gitops: {repository: 'https://git.example.test/a/b', file: a.yaml, secret: git}"
	for text, message := range map[string]string{
		"environments: [{name: a}, {name: b}]":                                   "give each its own kubeconfigSecret",
		"environments: [{name: a, waves: [[x], [y, x]]}]":                        "give each its own kubeconfigSecret",
		"environments: [{name: a}, {name: a, kubeconfigSecret: x}]":              "two are named a",
		"environments: [{kubeconfigSecret: x}]":                                  "name",
		"environments: [{name: a, kubeconfigSecret: x, waves: [[y]]}]":           "keep one",
		"environments: [{name: a, waves: [[]]}]":                                 "one or more names",
		"environments: [{name: a, approval: never}]":                             "when-needed, always",
		"environments: [{name: a, timeout: 0s}]":                                 "longer than zero",
		"environments: [{name: a, windows: [{from: 9pm}]}]":                      "times of day",
		"environments: [{name: a, windows: [{timeZone: Europe/Atlantis}]}]":      "not a zone",
		"environments: [{name: a, windows: [{timeZone: Local}]}]":                "not a zone",
		"environments: [{name: a, windows: [{days: [saturday]}]}]":               "mon, tue",
		"environments: [{name: a, " + gitops + "}, {name: b, namespace: other}]": "is not the last",
		gitops + "\nenvironments: [{name: a, windows: [{from: '01:00'}]}]":       "no effect",
		"manifests: a.yaml\nenvironments: [{name: a, values: {b: 1}}]":           "apply to a chart",
		"dependencies: [{version: '>=1'}]":                                       "operator must name",
		"dependencies: [{operator: a, for: newest}]":                             "not a range",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, message, text)
	}
}

func TestNextOpening(t *testing.T) {
	weekendNights := Window{Days: []string{"sat"}, From: "22:00", To: "04:00", TimeZone: "Europe/Berlin"}
	for _, row := range []struct {
		windows   []Window
		now, want string
	}{
		{nil, "2027-01-04T10:00:00Z", "2027-01-04T10:00:00Z"},
		{[]Window{weekendNights}, "2027-01-04T10:00:00Z", "2027-01-09T21:00:00Z"},
		{[]Window{weekendNights}, "2027-01-10T02:59:00Z", "2027-01-10T02:59:00Z"},
		{[]Window{weekendNights}, "2027-01-10T03:00:00Z", "2027-01-16T21:00:00Z"},
		{[]Window{weekendNights}, "2027-07-05T10:00:00Z", "2027-07-10T20:00:00Z"},
		// The clocks go forward in this night, so that it closes an hour sooner.
		{[]Window{weekendNights}, "2027-03-28T02:30:00Z", "2027-04-03T20:00:00Z"},
		{[]Window{weekendNights, {Days: []string{"tue"}}}, "2027-01-04T10:00:00Z", "2027-01-05T00:00:00Z"},
		{[]Window{{From: "20:00", To: "24:00"}}, "2027-01-04T23:59:00Z", "2027-01-04T23:59:00Z"},
	} {
		now, err := time.Parse(time.RFC3339, row.now)
		require.NoError(t, err)
		assert.Equal(t, row.want, NextOpening(row.windows, now).UTC().Format(time.RFC3339), row.now)
	}
}

func TestAWindowIsOpenWhenItOpensAndNotBefore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 2000 {
		times := []string{"", "00:30", "02:00", "02:30", "03:00", "23:45"}
		windows := []Window{{Days: []string{pick("sat", "sun", "wed")}, From: pick(times...), To: pick(times...), TimeZone: pick("", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe")}}
		now := time.Date(2027, 1, 1, 0, random.IntN(365*24*60), 0, 0, time.UTC)
		opens := NextOpening(windows, now)
		require.WithinRange(t, opens, now, now.AddDate(0, 0, 15), "%v", windows)
		require.True(t, NextOpening(windows, opens).Equal(opens), "%v at %s", windows, now)
		if before := opens.Add(-time.Minute); opens.After(now) {
			require.True(t, NextOpening(windows, before).Equal(opens), "%v at %s", windows, now)
		}
	}
}
