package change_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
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

// world is one release, in a namespace of its own.
type world struct {
	*testing.T
	client *kube.Client
	id     release.ID
	method string
}

func eachMethod(t *testing.T, test func(world)) {
	for name, method := range map[string]string{"client-side": "", "server-side": release.ServerSideApply} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testcluster.Shared(t)
			client, err := kube.New(cluster.Config())
			require.NoError(t, err)
			test(world{t, client, release.ID{Name: "widget", Namespace: cluster.Namespace(t)}, method})
		})
	}
}

func (w world) parse(manifest string) []*unstructured.Unstructured {
	objects, err := release.Parse(manifest)
	require.NoError(w, err)
	for _, object := range objects {
		object.SetNamespace(w.id.Namespace)
	}
	return objects
}

func (w world) plan(from, to string) (*record.Record, *record.Plan) {
	return &record.Record{Run: testcluster.Name("run"), Release: w.id}, &record.Plan{
		From: record.Side{Objects: w.parse(from), Revision: release.Revision{ApplyMethod: w.method}}, To: record.Side{Objects: w.parse(to)},
	}
}

func (w world) carryOut(set *change.Set) {
	outcome, err := set.Write(w.Context(), w.client, set.Pairs)
	require.NoError(w, err)
	require.NoError(w, outcome.Reason)
	_, err = set.Prune(w.Context(), w.client, change.Gatekeeper, change.Runner, change.Passive, change.Stateful)
	require.NoError(w, err)
}

// upgrade foresees the deletions first, as a plan does.
func (w world) upgrade(run *record.Record, plan *record.Plan) {
	removals, err := change.Forward(run, plan).Prune(w.Context(), w.client)
	require.NoError(w, err)
	plan.Deletions = change.Foresee(removals)
	w.carryOut(change.Forward(run, plan))
}

func (w world) install(manifest string) { w.carryOut(change.Forward(w.plan("", manifest))) }

func (w world) live(manifest string) *unstructured.Unstructured {
	object, err := w.client.Find(w.Context(), kube.RefOf(w.parse(manifest)[0]))
	require.NoError(w, err)
	return object
}

func (w world) edit(manifest, patch string) {
	ref := kube.RefOf(w.parse(manifest)[0])
	api, err := w.client.Objects(w.Context(), ref)
	require.NoError(w, err)
	_, err = api.Patch(w.Context(), ref.Name, types.StrategicMergePatchType, []byte(patch), kube.Write{FieldManager: "kubectl-edit"})
	require.NoError(w, err)
}

func (w world) data(manifest string) map[string]string {
	data, _, err := unstructured.NestedStringMap(w.live(manifest).Object, "data")
	require.NoError(w, err)
	return merged(data)
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func configMap(name string, data map[string]string) string {
	encoded, _ := json.Marshal(data)
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: %s}", name, encoded)
}

func TestRandomUpgradesKeepEditsAndRollBackExactly(t *testing.T) {
	eachMethod(t, func(w world) {
		random := rand.New(rand.NewPCG(3, 4))
		some := func(values ...string) map[string]string {
			data := map[string]string{}
			for _, key := range []string{"a", "b", "c", "d", "e"} {
				if at := random.IntN(len(values) + 2); at < len(values) {
					data[key] = values[at]
				}
			}
			return data
		}
		patch := func(data map[string]string) string {
			encoded, _ := json.Marshal(map[string]map[string]string{"data": data})
			return string(encoded)
		}
		for round := range 25 {
			a, b, before, during := some("1", "2", ""), some("1", "2", ""), some("before"), some("during")
			from, to := configMap(fmt.Sprint("c", round), a), configMap(fmt.Sprint("c", round), b)
			story := fmt.Sprintf("%v to %v, edited %v and then %v", a, b, before, during)
			w.install(from)
			w.edit(from, patch(before))
			saved := w.live(from)

			want := merged(b)
			for key, value := range before {
				inA, hadA := a[key]
				if inB, hadB := b[key]; inA == inB && hadA == hadB {
					want[key] = value
				}
			}
			run, plan := w.plan(from, to)
			w.carryOut(change.Forward(run, plan))
			require.Equal(w, want, w.data(to), story)
			version := w.live(to).GetResourceVersion()
			w.carryOut(change.Forward(run, plan))
			require.Equal(w, version, w.live(to).GetResourceVersion(), "a repeat wrote again: %s", story)

			w.edit(to, patch(during))
			w.carryOut(change.Backward(run, plan, []*unstructured.Unstructured{saved}))
			require.Equal(w, merged(a, before, during), w.data(from), story)
			require.Equal(w, saved.GetUID(), w.live(from).GetUID())
		}
	})
}

func deployment(container string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, ` + container + `}]}}}}`
}

func TestAContainerChangesAroundAHotfixAndReturns(t *testing.T) {
	eachMethod(t, func(w world) {
		from := deployment(`image: "a.test/x:1", env: [{name: KEEP, value: "1"}, {name: DROP, value: "1"}], livenessProbe: {exec: {command: [ok]}}, resources: {limits: {cpu: 1000m}}`)
		to := deployment(`image: "a.test/x:2", env: [{name: KEEP, value: "1"}, {name: ADD, value: "1"}], livenessProbe: {httpGet: {port: 80}}, resources: {limits: {cpu: 2000m}}, imagePullPolicy: Always`)
		w.install(from)
		w.edit(from, `{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "a.test/x:hotfix", "env": [{"name": "KEEP", "value": "2"}, {"name": "MINE", "value": "1"}]}]}}}}`)
		saved := w.live(from)
		run, plan := w.plan(from, to)
		forward := change.Forward(run, plan)

		decision, err := forward.Decide(forward.Pairs[0], saved)
		require.NoError(w, err)
		const main = "spec.template.spec.containers[main]."
		assert.Equal(w, []change.Drift{{Path: main + "image", Managers: []string{"kubectl-edit"}}}, decision.Overwritten, "defaults and normalised values are no edits")
		assert.Equal(w, []change.Drift{{Path: main + "env[KEEP].value", Managers: []string{"kubectl-edit"}}}, decision.Kept)

		w.carryOut(forward)
		leaves := change.Leaves(w.live(to))
		assert.Subset(w, leaves, map[string]any{main + "image": "a.test/x:2", main + "env[KEEP].value": "2", main + "env[MINE].value": "1", main + "env[ADD].value": "1"})
		assert.NotContains(w, leaves, main+"env[DROP].name")
		assert.NotContains(w, leaves, main+"livenessProbe.exec.command[0]")

		w.carryOut(change.Backward(run, plan, []*unstructured.Unstructured{saved}))
		assert.Equal(w, saved.Object["spec"], w.live(from).Object["spec"])
	})
}

func TestWhatTheServerMadeOfKubectlsManifestIsNoEdit(t *testing.T) {
	eachMethod(t, func(w world) {
		w.id.Manifests = true
		from := deployment(`image: "a.test/x:1", ports: [{containerPort: 80}], livenessProbe: {httpGet: {port: 80}}, resources: {limits: {cpu: 0.5}}`)
		to := deployment(`image: "a.test/x:2", resources: {limits: {cpu: 1}}`)
		installed := w.parse(strings.Replace(from, "x:1", "x:hotfix", 1))[0]
		live, err := kube.For[unstructured.Unstructured](w.client, kube.Deployments, w.id.Namespace).
			Create(w.Context(), installed, kube.Write{FieldManager: "kubectl-client-side-apply"})
		require.NoError(w, err)
		set := change.Forward(w.plan(from, to))
		decision, err := set.Decide(set.Pairs[0], live)
		require.NoError(w, err)
		assert.Equal(w, []change.Drift{{Path: "spec.template.spec.containers[main].image", Managers: []string{"kubectl-client-side-apply"}}}, decision.Overwritten)
	})
}

func TestAKeyThatKubectlAddedToAListsItemIsAnEdit(t *testing.T) {
	eachMethod(t, func(w world) {
		w.id.Manifests = true
		role := func(rule string) string {
			return `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [""], resources: [secrets], ` + rule + `}]}`
		}
		narrowed := w.parse(role("verbs: [get], resourceNames: [only]"))[0]
		roles, err := w.client.Objects(w.Context(), kube.RefOf(narrowed))
		require.NoError(w, err)
		live, err := roles.Create(w.Context(), narrowed, kube.Write{FieldManager: "kubectl-client-side-apply"})
		require.NoError(w, err)
		set := change.Forward(w.plan(role("verbs: [get]"), role("verbs: [get, watch]")))
		decision, err := set.Decide(set.Pairs[0], live)
		require.NoError(w, err)
		assert.Equal(w, []change.Drift{{Path: "rules", Managers: []string{"kubectl-client-side-apply"}}}, decision.Overwritten)
	})
}

func TestAFailedRevisionIsNoHandEdit(t *testing.T) {
	eachMethod(t, func(w world) {
		deployed, failed, target := configMap("c", map[string]string{"a": "1"}), configMap("c", map[string]string{"a": "broken", "b": "broken"}), configMap("c", map[string]string{"a": "1", "c": "1"})
		w.install(failed)
		saved := w.live(failed)
		run, plan := w.plan(deployed, target)
		plan.Attempted = w.parse(failed)
		w.carryOut(change.Forward(run, plan))
		assert.Equal(w, map[string]string{"a": "1", "c": "1"}, w.data(target))
		w.carryOut(change.Backward(run, plan, []*unstructured.Unstructured{saved}))
		assert.Equal(w, map[string]string{"a": "1"}, w.data(target))
	})
}

func TestRollbackRemovesOnlyWhatHoldsNothing(t *testing.T) {
	eachMethod(t, func(w world) {
		one := map[string]string{"a": "1"}
		dropped, adopted, added, used := configMap("dropped", one), configMap("adopted", one), configMap("added", one), configMap("used", one)
		claim := `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`
		w.install(dropped)
		w.edit(dropped, `{"data": {"mine": "1"}}`)
		_, err := kube.For[unstructured.Unstructured](w.client, kube.ConfigMaps, w.id.Namespace).
			Create(w.Context(), w.parse(configMap("adopted", map[string]string{"theirs": "1"}))[0], kube.Write{FieldManager: "kubectl-create"})
		require.NoError(w, err)
		saved := []*unstructured.Unstructured{w.live(dropped), w.live(adopted)}

		run, plan := w.plan(dropped, adopted+"\n---\n"+added+"\n---\n"+used+"\n---\n"+claim)
		w.upgrade(run, plan)
		require.Nil(w, w.live(dropped))
		w.edit(used, `{"data": {"mine": "1"}}`)
		w.carryOut(change.Backward(run, plan, saved))

		assert.Equal(w, map[string]string{"a": "1", "mine": "1"}, w.data(dropped))
		assert.Equal(w, map[string]string{"theirs": "1"}, w.data(adopted))
		assert.Empty(w, release.Owner(w.live(adopted)))
		assert.Nil(w, w.live(added))
		assert.NotNil(w, w.live(used))
		assert.Nil(w, w.live(claim).GetDeletionTimestamp())
	})
}

func TestASecretLosesOnlyTheKeysThatTheChartDrops(t *testing.T) {
	eachMethod(t, func(w world) {
		from := `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {placeholder: "", old: "1"}}`
		to := `{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {new: "1"}}}`
		w.install(from)
		w.edit(from, `{"data": {"issued": "MQ=="}}`)
		w.carryOut(change.Forward(w.plan(from, to)))
		assert.Equal(w, map[string]string{"issued": "MQ=="}, w.data(to))
	})
}
