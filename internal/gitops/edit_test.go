package gitops

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/profile"
)

// helmRelease has @ where its version goes.
const helmRelease = `# Runs 1.0.0, é
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:   {name: widget}

spec:
    chart:
        spec:
            version: @   # was 1.0.0
    values: {version: 1.0.0}
`

func with(template, version string) string { return strings.Replace(template, "@", version, 1) }

func TestOnlyTheVersionChanges(t *testing.T) {
	other := strings.Replace(with(helmRelease, "1.0.0"), "widget", "other", 1)
	for name, c := range map[string]struct{ template, key, name string }{
		"HelmRelease":   {template: helmRelease},
		"quotes":        {template: with(helmRelease, `"@"`)},
		"single quotes": {template: with(helmRelease, `!!str '@'`)},
		"Windows":       {template: "\uFEFF" + strings.ReplaceAll(helmRelease, "\n", "\r\n")},
		"by name":       {template: "---\n" + other + "---\n" + helmRelease + "---\n", name: "widget"},
		"OCIRepository": {template: "kind: OCIRepository\nspec: {ref: {tag: @}}"},
		"Application":   {template: "kind: Application\nspec:\n  sources:\n  - targetRevision: main\n  - targetRevision: @\n"},
		"one line":      {template: "\uFEFF{é: 1.0.0, a.b: @}", key: "[a.b]"},
		"by field":      {template: "helmCharts:\n- {name: a, version: 1.0.0}\n- {name: w.x, version: @}", key: "helmCharts[name=w.x].version"},
		"by index":      {template: "a: [1.0.0, @]", key: "a[1]"},
		"anchor":        {template: "x: &v1 @\na: *v1", key: "a"},
		"JSON":          {template: `{"a": {"b": "@"}}`, key: "a.b"},
	} {
		edited, err := setVersion([]byte(with(c.template, "1.0.0")), profile.GitOps{Key: c.key, Name: c.name}, "1.10.0")
		require.NoError(t, err, name)
		assert.Equal(t, with(c.template, "1.10.0"), string(edited), name)
	}
}

func TestHowAVersionIsWritten(t *testing.T) {
	for _, c := range []struct{ key, old, version, want string }{
		{"version", "1.19", "1.20", `"1.20"`},
		{"version", `">=1.0 <2"`, "1.2.0", `"1.2.0"`},
		{"version", "v1.2.0", "1.2.0", "v1.2.0"},
		{"version", "1.0.0", "1.1.1_up2", "1.1.1+up2"},
		{"tag", "1.0.0", "v1.1.1_up2", "v1.1.1_up2"},
	} {
		edited, err := setVersion([]byte(c.key+": "+c.old), profile.GitOps{Key: c.key}, c.version)
		require.NoError(t, err)
		assert.Equal(t, c.key+": "+c.want, string(edited))
	}
}

func TestEditsThatAreRefused(t *testing.T) {
	release := with(helmRelease, "1.0.0")
	for want, c := range map[string]struct{ content, key, version string }{
		"lines 9 and 20 both":        {release + "---\n" + release, "", "1.1.0"},
		"no value at spec.version":   {release, "spec.version", "1.1.0"},
		"set gitops.key":             {"kind: Application\nspec: {source: {targetRevision: main}}", "", "1.1.0"},
		"pins a digest":              {"kind: OCIRepository\nspec: {ref: {tag: 1.0.0, digest: 'sha256:00'}}", "", "1.1.0"},
		"cannot be changed in place": {"a: >-\n  1.0.0\n", "a", "1.1.0"},
		"is not a version":           {release, "", "1.1.0\nsuspend: true"},
		"not valid YAML":             {"a: [", "a", "1.1.0"},
	} {
		_, err := setVersion([]byte(c.content), profile.GitOps{Key: c.key}, c.version)
		assert.ErrorIs(t, err, fault.ErrBadInput, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyAnExactVersionSaysWhatRuns(t *testing.T) {
	for line, exact := range map[string]bool{
		"version: 1.2.3": true, "version: v1.2.3-rc.1": true, "tag: 1.1.1_up2": true, "tag: v1.19": true,
		"version: 1.2.x": false, "version: '1.2'": false, "version: '>=1.0 <2'": false, "version: ~1.2.3": false, "version: '*'": false, "tag: latest": false,
	} {
		key, value, _ := strings.Cut(line, ": ")
		version, err := exactVersion([]byte(line), profile.GitOps{Key: key})
		if exact {
			assert.NoError(t, err, line)
			assert.Equal(t, value, version)
		} else {
			assert.ErrorIs(t, err, fault.ErrBadInput, line)
		}
	}
}
