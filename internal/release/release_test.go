package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"belay/internal/kube"
	"belay/internal/release"
)

func TestOverlay(t *testing.T) {
	values := func(text string) (parsed map[string]any) {
		require.NoError(t, yaml.Unmarshal([]byte(text), &parsed))
		return parsed
	}
	defaults := values("{image: {tag: default}, limits: {cpu: 1}}")
	for _, c := range []struct{ name, stored, profile, want string }{
		{"maps merge and lists do not", "{a: {x: 1, list: [1]}}", "{a: {z: 2, list: [2]}}", "{a: {x: 1, z: 2, list: [2]}}"},
		{"a null drops a stored key", "{a: {old: 1}, b: 1}", "{a: {old: null}}", "{b: 1}"},
		{"a null removes the default too", "{image: {tag: pinned}}", "{image: {tag: null}}", "{image: {tag: null}}"},
		{"a null that nothing has is nothing", "{}", "{never: null}", "{}"},
		{"a map of nulls that nothing has is nothing", "{a: text}", "{a: {never: null}, b: {}}", "{b: {}}"},
		{"a stored null stays", "{limits: null}", "{}", "{limits: null}"},
	} {
		assert.Equal(t, values(c.want), release.Overlay(defaults, values(c.stored), values(c.profile)), c.name)
	}
}

func TestParse(t *testing.T) {
	objects, err := release.Parse("---\r\n# only a comment\r\n---\r\napiVersion: v1\r\nkind: List\r\nitems:\r\n- {apiVersion: v1, kind: Secret, metadata: {name: a}}\r\n" +
		"--- # a note\n{apiVersion: v1, kind: List, items: []}\n---\n{apiVersion: a.test/v1, kind: AllowList, metadata: {name: b}}")
	require.NoError(t, err)
	var names []string
	for _, object := range objects {
		names = append(names, kube.RefOf(object).String())
	}
	assert.Equal(t, []string{"Secret/a", "AllowList/b"}, names)

	_, err = release.Parse("---\n# Source: widget/templates/a.yaml\nkind: Secret\n")
	assert.ErrorContains(t, err, "widget/templates/a.yaml: an object needs apiVersion")
}

func TestRemappedLeavesNestedVersionsAlone(t *testing.T) {
	documents, err := release.Split("apiVersion: \"a.test/v1beta1\"\nkind: Widget\nmetadata: {name: w}\nspec:\n  apiVersion: a.test/v1beta1\n")
	require.NoError(t, err)
	assert.Equal(t, "apiVersion: \"a.test/v1\"\nkind: Widget\nmetadata: {name: w}\nspec:\n  apiVersion: a.test/v1beta1\n", documents[0].Remapped("a.test/v1beta1", "a.test/v1"))
	assert.Empty(t, documents[0].Remapped("a.test/v1beta1", ""))
}

func TestOnlyARollbackNamesTheRevisionThatItReturnsTo(t *testing.T) {
	earlier := release.Revision{Number: 3}
	back := earlier.Following(&earlier, 5, true)
	assert.Equal(t, 3, back.Info.RollbackRevision)
	assert.Zero(t, back.Following(&back, 6, false).Info.RollbackRevision)
}
