package verify

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/workload"
)

const soundOwner = `{metadata: {name: db, uid: db}, status: {ready: true}}`

func operandOf(owner types.UID, name string, ready bool, pods int) *workload.Operand {
	return &workload.Operand{Ref: kube.Ref{Kind: "StatefulSet", Name: name}, Owner: owner, Ready: ready, Starts: make([]time.Time, pods)}
}

// recounted compares with a baseline in which db ran two operands, and had a broken one.
func recounted(t *testing.T, resources []string, operands ...*workload.Operand) *recount {
	excused := newDigest([]digestKey{keyOf(operandOf("db", "broken", false, 1).Ref.Identity())})
	r := newRecount(Baseline{Census: Census{Running: map[types.UID]int{"db": 2}, Excused: excused}})
	for _, text := range resources {
		r.addResource(crd{}, parse[customResource](t, text))
	}
	for _, operand := range operands {
		r.addOperand(operand)
	}
	return r
}

func TestOperandsMustNotVanish(t *testing.T) {
	const (
		stopped = "operands-unready:stopped"
		later   = `"2030-01-01T00:00:00Z"`
		child   = `{metadata: {uid: set, creationTimestamp: ` + later + `, ownerReferences: [{uid: db}]}}`
		edited  = `{metadata: {uid: db, managedFields: [{manager: kubectl, time: ` + later + `, fieldsV1: {"f:spec": {}}}]}}`
	)
	pooler := operandOf("db", "pooler", true, 1)
	for name, tc := range map[string]struct {
		resources []string
		operands  []*workload.Operand
		want      string
	}{
		"both run":               {[]string{soundOwner}, []*workload.Operand{pooler, operandOf("db", "data", true, 3)}, ""},
		"all deleted":            {[]string{soundOwner}, nil, stopped},
		"one deleted":            {[]string{soundOwner}, []*workload.Operand{pooler}, stopped},
		"scaled to zero":         {[]string{soundOwner}, []*workload.Operand{pooler, operandOf("db", "data", true, 0)}, stopped},
		"an old fault stays":     {[]string{soundOwner}, []*workload.Operand{pooler, operandOf("db", "broken", false, 1)}, stopped},
		"unready":                {[]string{soundOwner}, []*workload.Operand{pooler, operandOf("db", "data", false, 0)}, "operands-unready"},
		"handed to a child":      {[]string{soundOwner, child}, []*workload.Operand{pooler, operandOf("set", "data", true, 3)}, ""},
		"the child's is unready": {[]string{soundOwner, child}, []*workload.Operand{pooler, operandOf("set", "data", false, 3)}, stopped},
		"owner deleted":          {},
		"owner edited":           {resources: []string{edited}},
		"owner ended":            {resources: []string{`{metadata: {uid: db}, status: {stoppedAt: today}}`}},
	} {
		got := ""
		for _, f := range recounted(t, tc.resources, tc.operands...).findings() {
			got += f.ID
		}
		assert.Equal(t, tc.want, got, name)
	}
}

func TestOnlyAFirstRecoveryRestartsTheWait(t *testing.T) {
	const limit = 10 * time.Minute
	start := time.Unix(0, 0)
	for name, tc := range map[string]struct {
		// looks names the ailing objects, a letter each, minute by minute.
		looks     []string
		restarted time.Duration
	}{
		"stuck":           {looks: []string{"ab", "ab", "ab"}},
		"spreading":       {looks: []string{"a", "ab", "abc"}},
		"one by one":      {[]string{"a", "b", "c", "c"}, 2 * time.Minute},
		"all, then fewer": {[]string{"abc", "bc", "bc", "c"}, 3 * time.Minute},
		"flapping":        {[]string{"ab", "b", "ab", "b", "ab", "b"}, time.Minute},
	} {
		wait := newRecovery(limit, start)
		for minute, letters := range tc.looks {
			ailing := map[types.UID]bool{}
			for _, letter := range letters {
				ailing[types.UID(letter)] = true
			}
			wait.look(ailing, start.Add(time.Duration(minute)*time.Minute))
		}
		assert.Equal(t, start.Add(tc.restarted+limit), wait.deadline(), name)
	}
}

func TestOnlyKnownOwnersAreWaitedFor(t *testing.T) {
	owner, pooler, want := []string{soundOwner}, operandOf("db", "pooler", true, 1), map[types.UID]bool{"db": true}
	assert.Equal(t, want, recounted(t, owner, pooler).ailing())
	assert.Equal(t, want, recounted(t, owner, pooler, operandOf("db", "data", false, 1)).ailing())
	assert.Empty(t, recounted(t, owner, pooler, operandOf("db", "data", true, 1), operandOf("passing", "other", false, 1)).ailing())
}
