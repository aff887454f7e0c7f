package main

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"belay/internal/profile"
)

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	t.Chdir("../../internal/profile")
	generated, err := profileSchema()
	require.NoError(t, err)
	text, err := json.Marshal(generated)
	require.NoError(t, err)
	document, err := validator.UnmarshalJSON(bytes.NewReader(text))
	require.NoError(t, err)
	compiler := validator.NewCompiler()
	require.NoError(t, compiler.AddResource("profile.json", document))
	schema, err := compiler.Compile("profile.json")
	require.NoError(t, err)

	sample, err := os.ReadFile("testdata/widget.yaml")
	require.NoError(t, err)
	for written, valid := range map[string]bool{
		string(sample):                 true,
		"{x-anchors: 1, manifests: a}": true,
		"manifests: [a, b]":            true,
		"checks: [{name: a, http: {url: 'https://example.test'}}]": true,
		"rollingUpdate: {maxSurge: 1, maxUnavailable: 25%}":        true,
		"relase: a":        false,
		"hops: major":      false,
		"minimumAge: soon": false,
		"environments: [{name: a, approval: no-one}]": false,
		"checks: [{name: a, http: {ulr: b}}]":         false,
	} {
		var value map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(written), &value))
		assert.Equal(t, valid, schema.Validate(value) == nil, written)
		_, err := profile.Parse([]byte(written))
		assert.Equal(t, valid, err == nil, written)
	}
}
