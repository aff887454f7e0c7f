package profile_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	helmyaml "sigs.k8s.io/yaml"

	"belay/internal/fault"
	"belay/internal/profile"
)

func parse(t *testing.T, text string) *profile.Profile {
	t.Helper()
	p, err := profile.Parse([]byte(text))
	require.NoError(t, err, text)
	return p
}

func sample(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("testdata/widget.yaml")
	require.NoError(t, err)
	return string(data)
}

func TestEverySpellingGivesTheSameProfile(t *testing.T) {
	text := sample(t)
	want := parse(t, text)
	assert.Equal(t, 72*time.Hour, want.MinimumAge.Duration)
	assert.Equal(t, "first\nsecond\n", want.Values["script"])
	assert.Equal(t, "self.status.ready", want.Checks[0].Canary.Until)
	asJSON, err := json.Marshal(want)
	require.NoError(t, err)

	for name, variant := range map[string]string{
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"byte-order mark": "\uFEFF" + text,
		"all at once":     "\uFEFF# ours\r\n---\r\n" + strings.ReplaceAll(text, "\n", "\r\n") + "---\r\n",
		"comments":        strings.Replace(text, "release: widget", "# why\nrelease: widget # which", 1),
		"stray spaces":    strings.Replace(text, "release: widget", `release: " widget "`, 1),
		"unquoted stop":   strings.Replace(text, `["1.18"]`, `[1.18]`, 1),
		"yes":             strings.Replace(text, "plainHTTP: true", "plainHTTP: yes", 1),
		"quoted boolean":  strings.Replace(text, "plainHTTP: true", `plainHTTP: "true"`, 1),
		"empty section":   text + "hooks:\n",
		"merge key":       "x-base: &base {release: widget, namespace: other}\n" + strings.Replace(text, "release: widget", "<<: *base", 1),
		"merged values":   "x-a: &a {replicas: 2}\nx-b: &b {replicas: 3}\n" + strings.Replace(text, "replicas: 2", "<<: [*a, *b]", 1),
		"its own JSON":    string(asJSON),
	} {
		assert.Equal(t, want, parse(t, variant), name)
	}
}

func TestEmptyProfiles(t *testing.T) {
	for _, text := range []string{"", "\n", "# nothing\n", "---\n", "{}", "\uFEFF"} {
		assert.Equal(t, &profile.Profile{}, parse(t, text))
	}
}

func TestTextKeepsItsDigits(t *testing.T) {
	p := parse(t, "version: 1.20\nrelease: 010\nnamespace: no\nskip: [1.10, 2.0]")
	assert.Equal(t, &profile.Profile{Version: "1.20", Release: "010", Namespace: "no", Skip: []string{"1.10", "2.0"}}, p)
}

func TestAVersionAmongValuesKeepsItsDigits(t *testing.T) {
	p := parse(t, "values: {version: 1.20, pools: [{image: {tag: 0123}, pgVersion: 16.10}], appVersion: 3, conversion: 1.20, cpu: 1.0}")
	assert.Equal(t, map[string]any{
		"version": "1.20", "pools": []any{map[string]any{"image": map[string]any{"tag": "0123"}, "pgVersion": "16.10"}},
		"appVersion": 3.0, "conversion": 1.2, "cpu": 1.0,
	}, p.Values)
}

func TestManifestsMayBeAList(t *testing.T) {
	assert.Equal(t, "a.yaml\nb.yaml", parse(t, "manifests: [a.yaml, b.yaml]").Manifests)
}

func TestValuesAreTypedAsHelmTypesThem(t *testing.T) {
	scalars := []string{"yes", "No", "on", "'on'", "y", "~", "null", `"null"`, "1.20", `"1.20"`, "0755", "0o17", "0x1f", "1e3", "1_000",
		"12:30", "2024-01-02", "2024-01-02T03:04:05Z", "!!str 5", "!!float 5", "9007199254740993", "a b", `"a\n b"`, `""`, "é", "[]", "{}", "'<<'"}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() string { return scalars[random.IntN(len(scalars))] }
	for range 300 {
		values := fmt.Sprintf("  a: %s\n  b: [%s, {c: %s}]\n  1: &x %s\n  on: *x\n  none:\n  d: >\n    one\n      two\n\n    three\n", pick(), pick(), pick(), pick())
		var want map[string]any
		require.NoError(t, helmyaml.Unmarshal([]byte(values), &want), values)
		require.Equal(t, want, parse(t, "values:\n"+values).Values, values)
	}
}

func TestRefusals(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	for _, c := range []struct{ text, want string }{
		{"release: a\nnamspace: b", `line 2: unknown key "namspace"; did you mean "namespace"?`},
		{"plainHttp: true", `did you mean "plainHTTP"?`},
		{"checks:\n- name: a\n  canary:\n    untli: x", `line 4: checks[0].canary: unknown key "untli"; did you mean "until"?`},
		{"checks:\n- http: {ulr: x}", `did you mean "url"?`},
		{"x-a: &a\n  relase: b\n<<: *a", `line 2: unknown key "relase"`},
		{"release: a\nrelease: b", `line 2: key "release" is already set on line 1`},
		{"values:\n  a: 1\n  a: 2", `line 3: key "a" is already set on line 2`},
		{"release: a\n---\nrelease: b", "line 3: a second document"},
		{"release: a\n\tchart: b", "line 2 has a tab"},
		{"release:\u00a0a\nchart: b", "line 1 has a tab or a no-break space"},
		{"```yaml\nrelease: a\n```", "line 1 is a Markdown fence"},
		{"release: " + strings.Repeat("a", 64), "at most 63"},
		{"environments: [{name: a, namespace: a.b}]", `line 1: environments[0]: namespace: "a.b" is not a name`},
		{"- release: a", "line 1: expected a mapping, found a list"},
		{"values: planted", "line 1: values: expected a mapping"},
		{"values: {a: !!int planted}", "line 1: values: it holds something that JSON cannot"},
		{"checks: {name: a}", "line 1: checks: expected a list"},
		{"checks:\n-\n", "checks[0]: the item is empty"},
		{"checks:\n- name: a", "line 2: checks[0]: give exactly one"},
		{"plainHTTP: maybe", "plainHTTP: expected true or false"},
		{"backup: {keep: 1.5}", "backup.keep: expected a whole number"},
		{"hops: major", `"major" is not one of minor, direct`},
		{"minimumAge: 7", `minimumAge: "7" is not a duration`},
		{"version: latest", `version: "latest" is neither`},
		{"stops: ['>1']", "stops:"},
		{"manifests: {version}.yaml", "not valid YAML"},
		{"chart: a\nmanifests: b", "both set"},
		{"manifests: b\nvalues: {a: 1}", "values apply to a chart"},
		{"namespace: Not_One", "is not a name"},
		{"releases: {changelog: 'ftp://u:planted@example.test'}", "changelog must be"},
		{"gitops: {repository: 'https://example.test/a/b', file: ../x, secret: s}", "file must be a path inside"},
		{"x-a: &a [*a]", "too large or too deep"},
		{bomb, "too large or too deep"},
		{"#" + strings.Repeat("x", profile.MaxSize), "larger than the limit of 1 MiB"},
	} {
		_, err := profile.Parse([]byte(c.text))
		if assert.ErrorIs(t, err, fault.ErrBadInput, c.want) {
			assert.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), "planted")
		}
	}
}

func TestDamagedProfilesAreReadOrRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	text := sample(t)
	const marks = "{}[]:-&*!|>'\"#\n ?<0"
	for range 2000 {
		damaged := []byte(text)
		for range 1 + random.IntN(3) {
			damaged[random.IntN(len(damaged))] = marks[random.IntN(len(marks))]
		}
		if _, err := profile.Parse(damaged); err != nil {
			require.ErrorIs(t, err, fault.ErrBadInput)
		}
	}
}

func TestDocumentedProfilesParse(t *testing.T) {
	for _, page := range []string{"profiles.md", "sources.md", "gitops.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		require.NoError(t, err)
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1)
		require.NotEmpty(t, examples, page)
		for _, example := range examples {
			parse(t, example[1])
		}
	}
}
