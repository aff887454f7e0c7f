package snapshot

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/finding"
)

func TestRestoreKeepsWhatTheOperatorDidAfterTheUpgrade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	const before = "spec: {mode: m, size: 1, note: x, legacy: a}"
	w.create(w.widget("during", before))
	w.create(w.widget("after", before))
	// The times in managedFields have whole seconds.
	time.Sleep(time.Second)
	receipt := w.take()
	target := w.defineNew()
	w.write("during", "operator: spec: {size: 7, note: null}")
	time.Sleep(time.Second)
	ended := time.Now()
	w.write("after", "operator: spec: {size: 7, note: null}")
	w.write("during", reconciles)
	w.write("after", reconciles)
	w.defineOld()

	report := w.restore(receipt, Options{Target: target, Ended: ended})

	assert.Equal(t, w.widget("x", before).Object["spec"], w.get("during").Object["spec"])
	assert.Equal(t, w.widget("x", "spec: {mode: m, size: 7, legacy: a}").Object["spec"], w.get("after").Object["spec"])
	assert.Equal(t, []string{"Widget/" + w.namespace + "/after: spec.note, spec.size"}, examples(report, finding.ValuesUndecided))
}

func TestRecreatingLeavesSurvivorsAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	w.create(w.widget("survivor", "spec: {size: 1}"))
	deleted := w.create(w.widget("deleted", "spec: {size: 1}"))
	receipt := w.take()
	w.write("survivor", "operator: spec: {size: 7}")
	w.write("survivor", reconciles)
	w.delete(w.widgets(), "deleted", metav1.DeletePropagationBackground)
	survivor := w.get("survivor")

	w.restore(receipt, Options{Scope: DeletedOnly, Recreate: true})

	assert.Equal(t, survivor, w.get("survivor"))
	assert.Equal(t, content(deleted), content(w.get("deleted")))
}

func TestValuesGoBackWhileTheCRDServesBothReleases(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.defineOld()
	pruned := w.create(w.widget("pruned", "spec: {size: 1, legacy: a}"))
	w.create(w.widget("defaulted", "spec: {size: 1}"))
	w.create(w.widget("deleted", "spec: {size: 1}"))
	receipt := w.take()
	target := w.defineNew()
	w.write("pruned", migrates)
	w.delete(w.widgets(), "deleted", metav1.DeletePropagationBackground)
	both := strings.NewReplacer("LEGACY", "legacy: {type: string},", "DEFAULT", ", default: fast")
	w.define(both.Replace(specSchema), both.Replace(statusSchema))

	early := w.restore(receipt, Options{Scope: ValuesOnly, Target: target, Recreate: true})

	assert.Equal(t, Report{Restored: 1, Untouched: 1, Findings: early.Findings}, early)
	assert.Equal(t, "a", mapAt(w.get("pruned").Object, "spec")["legacy"])

	w.defineOld()
	assert.Equal(t, 1, w.restore(receipt, Options{Target: target, Recreate: true}).Recreated)
	assert.Equal(t, content(pruned), content(w.get("pruned")))
}
