package snapshot

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/kube"
)

// The new schema loses every field named legacy, and gains a default for mode.
const (
	specSchema = `{type: object, properties: {LEGACY size: {type: integer}, note: {type: string}, mode: {type: string DEFAULT},
  tls: {type: object, properties: {LEGACY host: {type: string}}},
  selector: {type: object, x-kubernetes-map-type: atomic, properties: {LEGACY app: {type: string}}},
  tags: {type: array, x-kubernetes-list-type: set, items: {type: string}},
  rules: {type: array, items: {type: object, properties: {LEGACY name: {type: string}, port: {type: integer}}}},
  ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port],
    items: {type: object, required: [port], properties: {LEGACY port: {type: integer}, note: {type: string}}}}}}`
	statusSchema = `{type: object, properties: {LEGACY id: {type: string}, phase: {type: string},
  conditions: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type],
    items: {type: object, required: [type], properties: {type: {type: string}}}}}}`
)

func (w *world) defineOld() {
	old := strings.NewReplacer("LEGACY", "legacy: {type: string},", "DEFAULT", "")
	w.define(old.Replace(specSchema), old.Replace(statusSchema))
}

func (w *world) defineNew() []*apiextensionsv1.CustomResourceDefinition {
	next := strings.NewReplacer("LEGACY", "", "DEFAULT", ", default: fast")
	return []*apiextensionsv1.CustomResourceDefinition{w.define(next.Replace(specSchema), next.Replace(statusSchema))}
}

const (
	migrates   = "belay: "
	reconciles = "operator/status: status: {phase: new}"
)

var upgrades = []struct {
	name, before string
	// earlier are writes before the backup, and during are writes under the new schema.
	earlier, during []string
	// want defaults to before.
	want, undecided string
	written         bool
}{
	{name: "never-written", before: "spec: {size: 1, legacy: a}"},
	{name: "pruned", before: "spec: {size: 1, legacy: a}, status: {id: i, legacy: b}", during: []string{migrates}, written: true},
	{
		name: "pruned-at-depth", during: []string{migrates}, written: true,
		before: "spec: {tls: {legacy: a}, selector: {app: a, legacy: b}, rules: [{port: 1, legacy: c}], ports: [{port: 1, legacy: d}]}",
	},
	{
		name: "pruned-beside-an-edit", before: "spec: {size: 1, legacy: a}", during: []string{"author: spec: {size: 2}"},
		want: "spec: {size: 2, legacy: a}", written: true,
	},
	{
		name: "pruned-beside-an-apply", earlier: []string{"gitops/apply: spec: {size: 1, legacy: a, note: x}"},
		during: []string{"gitops/apply: spec: {size: 2}"}, want: "spec: {size: 2, legacy: a}", written: true,
	},
	{
		name: "pruned-in-an-edited-list", before: "spec: {rules: [{port: 1, legacy: a}, {name: b, port: 2, legacy: b}]}",
		during: []string{"kubectl-edit: spec: {rules: [{port: 9}, {name: b, port: 3}, {port: 1}]}"},
		want:   "spec: {rules: [{port: 9}, {name: b, port: 3, legacy: b}, {port: 1, legacy: a}]}", written: true,
	},
	{
		name: "pruned-in-an-unrecognisable-item", before: "spec: {rules: [{port: 1, legacy: a}]}",
		during: []string{"kubectl-edit: spec: {rules: [{port: 2}]}"}, want: "spec: {rules: [{port: 2}]}", undecided: "spec.rules[]", written: true,
	},
	{
		name: "pruned-in-an-edited-atomic-map", before: "spec: {selector: {app: a, legacy: b}}",
		during: []string{"kubectl-edit: spec: {selector: {app: c}}"}, want: "spec: {selector: {app: c, legacy: b}}", written: true,
	},
	{
		name: "pruned-in-a-keyed-list", before: "spec: {ports: [{port: 1, legacy: a}, {port: 2, legacy: b}]}",
		during: []string{"author: spec: {ports: [{port: 3}, {port: 2, note: x}]}"},
		want:   "spec: {ports: [{port: 3}, {port: 2, note: x, legacy: b}]}", written: true,
	},
	{
		name: "user-removes-the-parent-of-a-pruned-field", before: "spec: {mode: m, tls: {host: h, legacy: a}}",
		during: []string{"author: spec: {tls: null}"}, want: "spec: {mode: m}", undecided: "spec.tls",
	},
	{
		name: "user-edits", before: "metadata: {labels: {a: b}}, spec: {mode: m, size: 1, tags: [a]}",
		during: []string{"kubectl-edit: metadata: {labels: {a: c, d: e}}, spec: {size: 2, note: x, tags: [a, b]}"},
		want:   "metadata: {labels: {a: c, d: e}}, spec: {mode: m, size: 2, note: x, tags: [a, b]}",
	},
	{
		name: "user-removes-and-edits", before: "spec: {mode: m, size: 1, note: x}",
		during: []string{"kubectl-edit: spec: {size: 2, note: null}"}, want: "spec: {mode: m, size: 2}",
	},
	{
		name: "user-chooses-the-new-default", earlier: []string{"gitops/apply: spec: {size: 1}"},
		during: []string{"gitops/apply: spec: {size: 1, mode: fast}"}, want: "spec: {size: 1, mode: fast}",
	},
	{
		name: "user-who-also-writes-status", before: "spec: {mode: m, size: 1}",
		during: []string{"author/status: status: {id: i}", "author: spec: {size: 2}"}, want: "spec: {mode: m, size: 2}, status: {id: i}",
	},
	{
		name: "anonymous-removal", before: "metadata: {labels: {a: b}}, spec: {mode: m, note: x}",
		during: []string{"operator: metadata: {labels: null}, spec: {note: null}", reconciles},
		want:   "spec: {mode: m}, status: {phase: new}", undecided: "metadata.labels.a, spec.note",
	},
	{
		name: "operator-overwrites", before: "metadata: {annotations: {a: b}}, spec: {size: 1, note: x}",
		during: []string{"operator: metadata: {annotations: {a: c}}, spec: {size: 7}", reconciles, "kubectl-edit: spec: {note: z}"},
		want:   "metadata: {annotations: {a: b}}, spec: {size: 1, note: z}, status: {phase: new}", written: true,
	},
	{
		name: "operator-drops-and-overwrites", before: "spec: {size: 1, note: x, tags: [a, b, c]}",
		during: []string{"operator: spec: {size: 7, note: null, tags: [a, c]}", reconciles},
		want:   "spec: {size: 1, note: x, tags: [a, b, c]}, status: {phase: new}", written: true,
	},
	{
		name: "user-corrects-the-operator", before: "spec: {mode: m, size: 1}",
		during: []string{"operator: spec: {size: 7}", reconciles, "author: spec: {size: 2}"}, want: "spec: {mode: m, size: 2}, status: {phase: new}",
	},
	{
		name: "operator-passes-on-an-edit-to-its-child", earlier: []string{"operator/apply: spec: {mode: m, size: 1}"},
		during: []string{"operator/apply: spec: {mode: m, size: 5}", reconciles}, want: "spec: {mode: m, size: 5}, status: {phase: new}",
	},
	{
		name: "former-status-writer-edits", before: "spec: {mode: m, size: 1}, status: {id: i}",
		during: []string{"operator: spec: {size: 7}"}, want: "spec: {mode: m, size: 7}, status: {id: i}", undecided: "spec.size",
	},
	{
		name: "status-cleared", before: "spec: {mode: m}, status: {id: i, phase: old, conditions: [{type: Ready}, {type: Issuing}]}",
		during: []string{"operator/status: status: {id: null, phase: new, conditions: [{type: Ready}]}"},
		want:   "spec: {mode: m}, status: {phase: new, conditions: [{type: Ready}]}",
	},
	{
		name: "status-only-cleared", before: "spec: {mode: m}, status: {id: i, phase: old}",
		during: []string{"operator/status: status: {id: null}"}, want: "spec: {mode: m}, status: {phase: old}",
	},
	{
		name: "status-emptied", before: "spec: {mode: m}, status: {id: i}",
		during: []string{`operator/status: status: {id: ""}`}, want: `spec: {mode: m}, status: {id: ""}`,
	},
	{
		name: "status-pruned-beside-a-clearing", before: "spec: {mode: m}, status: {id: i, legacy: a}",
		during: []string{"operator/status: status: {id: null, phase: new}"}, want: "spec: {mode: m}, status: {legacy: a, phase: new}", written: true,
	},
}

func TestRestoreUndoesTheUpgradeAndKeepsWhatUsersDid(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	for _, u := range upgrades {
		if u.before != "" {
			w.create(w.widget(u.name, u.before))
		}
		for _, change := range u.earlier {
			w.write(u.name, change)
		}
	}
	// The times in managedFields have whole seconds.
	time.Sleep(time.Second)
	receipt := w.take()
	target := w.defineNew()
	for _, u := range upgrades {
		for _, change := range u.during {
			w.write(u.name, change)
		}
	}
	created := w.create(w.widget("created-meanwhile", "spec: {size: 3}"))
	w.defineOld()
	damaged := map[string]*unstructured.Unstructured{}
	for _, u := range upgrades {
		damaged[u.name] = w.get(u.name)
	}

	report := w.restore(receipt, Options{Target: target})

	var undecided []string
	for _, u := range upgrades {
		live := w.get(u.name)
		assert.Equal(t, content(w.widget(u.name, cmp.Or(u.want, u.before))), content(live), u.name)
		assert.Equal(t, damaged[u.name].GetUID(), live.GetUID(), u.name)
		assert.Equal(t, u.written, damaged[u.name].GetResourceVersion() != live.GetResourceVersion(), "whether %s was written", u.name)
		if u.undecided != "" {
			undecided = append(undecided, kube.RefOf(live).String()+": "+u.undecided)
		}
	}
	assert.ElementsMatch(t, undecided, examples(report, finding.ValuesUndecided))
	assert.Equal(t, len(upgrades), report.Untouched+report.Restored)
	assert.Equal(t, created.GetResourceVersion(), w.get("created-meanwhile").GetResourceVersion())

	again, err := Restore(t.Context(), w.dyingAfter(0), w.store, receipt, Options{Target: target})
	require.NoError(t, err, "a second restore must not write")
	assert.Equal(t, len(upgrades), again.Untouched)
}

// Without the target's schema, pruning looks just like a lossy conversion.
func TestRestoreFindsLossesThatNoSchemaExplains(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	before := "spec: {mode: m, size: %d, legacy: a, rules: [{port: 1, legacy: b}]}, status: {legacy: c}"
	w.create(w.widget("w1", fmt.Sprintf(before, 1)))
	time.Sleep(time.Second)
	receipt := w.take()
	w.defineNew()
	w.write("w1", "kubectl-edit: spec: {size: 2}")
	w.defineOld()

	report := w.restore(receipt, Options{})

	assert.Equal(t, content(w.widget("w1", fmt.Sprintf(before, 2))), content(w.get("w1")))
	assert.Equal(t, []string{"Widget/" + w.namespace + "/w1: spec.legacy, spec.rules, status.legacy"}, examples(report, finding.ValuesRestored))
}

func TestRestoreTellsWritersApartThroughAnotherVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.define(anything, anything)
	for _, name := range []string{"kubectl-edit", "operator"} {
		w.create(w.widget(name, "spec: {size: 1}"))
	}
	receipt := w.take()
	addVersion := w.json(`[{op: add, path: /spec/versions/-, value: {name: v2, served: true, storage: false, subresources: {status: {}},
		schema: {openAPIV3Schema: ` + anything + `}}}]`)
	_, err := w.crds().Patch(t.Context(), w.crdName(), types.JSONPatchType, addVersion, kube.Write{})
	require.NoError(t, err)
	next := kube.For[unstructured.Unstructured](w.client, schema.GroupVersionResource{Group: w.group, Version: "v2", Resource: "widgets"}, w.namespace)
	for _, name := range []string{"kubectl-edit", "operator"} {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := next.Patch(t.Context(), name, types.MergePatchType, w.json("spec: {size: 2}"), kube.Write{FieldManager: name})
			assert.NoError(c, err)
		}, patience, tick)
		w.write(name, reconciles)
	}

	w.restore(receipt, Options{})

	assert.Equal(t, map[string]any{"size": int64(2)}, w.get("kubectl-edit").Object["spec"])
	assert.Equal(t, map[string]any{"size": int64(1)}, w.get("operator").Object["spec"])
}

func TestRestoreLeavesFieldsWithTheirOwners(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	for _, name := range []string{"edited", "deleted", "skipped"} {
		w.write(name, "gitops/apply: spec: {size: 1, note: x}")
	}
	receipt := w.take()
	for _, name := range []string{"edited", "skipped"} {
		w.write(name, "operator: spec: {size: 7}")
		w.write(name, reconciles)
	}
	w.delete(w.widgets(), "deleted", metav1.DeletePropagationBackground)
	skipped := w.get("skipped")

	report := w.restore(receipt, Options{Recreate: true, Skip: []kube.Ref{kube.RefOf(skipped)}})

	assert.Equal(t, Report{Restored: 1, Recreated: 1, Findings: report.Findings}, report)
	assert.Equal(t, skipped, w.get("skipped"))
	for _, name := range []string{"edited", "deleted"} {
		assert.Equal(t, map[string]any{"size": int64(1), "note": "x"}, w.get(name).Object["spec"])
		w.write(name, "gitops/apply: spec: {size: 2}")
		assert.Equal(t, map[string]any{"size": int64(2)}, w.get(name).Object["spec"])
	}
}

func TestRestoreFailsWhenValuesDoNotGoBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	w.create(w.widget("pruned", "spec: {mode: m, legacy: hunter2}"))
	w.create(w.widget("fine", "spec: {mode: m, size: 1}"))
	receipt := w.take()
	w.defineNew()
	w.write("fine", "operator: spec: {size: 7}")
	w.write("fine", reconciles)

	report, err := Restore(t.Context(), w.client.WithPatience(time.Second), w.store, receipt, Options{})

	require.ErrorContains(t, err, "refused to restore 1 custom resources")
	assert.Equal(t, []string{"Widget/" + w.namespace + "/pruned"}, examples(report, finding.RestoreRefused))
	assert.Equal(t, 1, report.Restored)
	assert.NotContains(t, fmt.Sprint(report, err), "hunter2")
}

func TestRestoreWritesNothingFromTheWrongBackup(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	w.create(w.widget("w1", "spec: {size: 1}"))
	receipt := w.take()
	w.write("w1", "operator: spec: {size: 7}")
	w.write("w1", reconciles)
	receipt.SHA256 = strings.Repeat("0", 64)

	_, err := Restore(t.Context(), w.dyingAfter(0), w.store, receipt, Options{})

	require.ErrorContains(t, err, "is not the one that was taken")
	assert.NotErrorIs(t, err, os.ErrProcessDone)
}

func TestBackupThenRestoreGivesBackTheSameObjects(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
			w.define(anything, anything)
			var originals []*unstructured.Unstructured
			for i := range 60 {
				object := w.widget(fmt.Sprint("w", i), "metadata: {labels: {a: b}, annotations: {c: d}}")
				object.Object["spec"], object.Object["status"] = randomMap(random, 3), randomMap(random, 2)
				originals = append(originals, w.create(object))
			}
			receipt := w.take()
			target := w.define(randomSchema(random), randomSchema(random))
			deleted := map[string]bool{}
			for _, object := range originals {
				switch name := object.GetName(); random.IntN(4) {
				case 0:
					deleted[name] = true
					require.NoError(t, w.widgets().Delete(t.Context(), name, metav1.DeleteOptions{}))
				case 1, 2:
					w.write(name, migrates)
				}
			}
			w.define(anything, anything)

			options := Options{Recreate: true, Target: []*apiextensionsv1.CustomResourceDefinition{target}}
			_, err := Restore(t.Context(), w.dyingAfter(random.Int64N(60)), w.store, receipt, options)
			require.ErrorIs(t, err, os.ErrProcessDone)
			w.restore(receipt, options)

			for _, original := range originals {
				live := w.get(original.GetName())
				assert.Equal(t, content(original), content(live), live.GetName())
				assert.Equal(t, deleted[live.GetName()], original.GetUID() != live.GetUID(), live.GetName())
			}
		})
	}
}

var randomKeys = []string{"a", "b", "c", "name", "x.y/z", "ünï", `q"\`}

func randomSchema(random *rand.Rand) string {
	var kept []string
	for _, key := range randomKeys {
		if random.IntN(2) == 0 {
			kept = append(kept, fmt.Sprintf("%q: {x-kubernetes-preserve-unknown-fields: true}", key))
		}
	}
	return "{type: object, properties: {" + strings.Join(kept, ", ") + "}}"
}

func randomMap(random *rand.Rand, depth int) map[string]any {
	fields := map[string]any{}
	for range 1 + random.IntN(5) {
		fields[randomKeys[random.IntN(len(randomKeys))]] = randomValue(random, depth)
	}
	return fields
}

func randomValue(random *rand.Rand, depth int) any {
	leaves := []any{nil, true, "", "line\nbreak }\n<&>\u2028", random.Int64(), random.Float64(), map[string]any{}, []any{}}
	switch choice := random.IntN(4); {
	case depth > 0 && choice == 0:
		return randomMap(random, depth-1)
	case depth > 0 && choice == 1:
		return []any{randomValue(random, depth-1), randomValue(random, depth-1)}
	}
	return leaves[random.IntN(len(leaves))]
}
