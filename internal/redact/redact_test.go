package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/redact"
	"belay/internal/release"
)

func TestText(t *testing.T) {
	var secrets redact.Secrets
	secrets.AddValues(map[string]any{
		"db":             map[string]any{"password": "correct horse", "host": "database.example.test"},
		"credentials":    map[string]any{"blob": "nested-value", "secretName": "a-reference"},
		"env":            []any{map[string]any{"name": "API_TOKEN", "value": "from-the-env"}, map[string]any{"name": "LEVEL", "value": "very-verbose"}},
		"existingSecret": "named-secret",
	})
	objects, err := release.Parse(`{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: aW4gYSBTZWNyZXQ=}, stringData: {b: "two\nlines here"}}`)
	require.NoError(t, err)
	secrets.AddObjects(objects)

	for text, want := range map[string]string{
		"bad value correct horse":                                     "bad value [redacted]",
		"Y29ycmVjdCBob3JzZQ==":                                        "[redacted]",
		"nested-value from-the-env":                                   "[redacted] [redacted]",
		`in a Secret "two\nlines here"`:                               `[redacted] "[redacted]"`,
		"GET https://me:pw@registry.example/v2":                       "GET https://[redacted]@registry.example/v2",
		"database.example.test a-reference very-verbose named-secret": "database.example.test a-reference very-verbose named-secret",
	} {
		assert.Equal(t, want, secrets.Text(text))
	}
}
