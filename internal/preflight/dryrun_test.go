package preflight

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/change"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/testcluster"
)

func TestADryRunJudgesTheObjectAsItIsByThen(t *testing.T) {
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	id := release.ID{Name: "widget", Namespace: cluster.Namespace(t)}
	side := func(value string) record.Side {
		objects, err := release.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: " + id.Namespace + "}, data: {a: " + value + "}}")
		require.NoError(t, err)
		return record.Side{Objects: objects}
	}
	check := &Check{Cluster: client, Run: &record.Record{Run: "run-1", Release: id}, Plan: &record.Plan{From: side("old"), To: side("new")}}
	set := change.Forward(check.Run, check.Plan)
	api := kube.For[unstructured.Unstructured](client, kube.ConfigMaps, id.Namespace)
	absent, err := set.Decide(set.Pairs[0], nil)
	require.NoError(t, err)
	live, err := api.Create(t.Context(), check.Plan.From.Objects[0], kube.Write{})
	require.NoError(t, err)
	present, err := set.Decide(set.Pairs[0], live)
	require.NoError(t, err)

	_, err = api.Patch(t.Context(), "c", types.MergePatchType, []byte(`{"data": {"b": "edited"}}`), kube.Write{})
	require.NoError(t, err)
	assert.NoError(t, check.tryWrite(t.Context(), set, set.Pairs[0], absent))
	assert.NoError(t, check.tryWrite(t.Context(), set, set.Pairs[0], present))

	_, err = api.Patch(t.Context(), "c", types.MergePatchType, []byte(`{"immutable": true}`), kube.Write{})
	require.NoError(t, err)
	err = check.tryWrite(t.Context(), set, set.Pairs[0], present)
	assert.True(t, change.Immutable(err), err)
}
