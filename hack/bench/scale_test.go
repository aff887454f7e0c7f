//go:build e2e

package bench

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	memoryGoalMiB = 200
	slowdownGoal  = 1.3
)

var scaledSteps = []string{"plan", "backup", "rollback", "crd-migrate"}

func BenchmarkScale(b *testing.B) {
	sizes := []int{*most / 10, *most}
	var measured []map[string]timing
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) { measured = append(measured, newStock(b, 1, size, usualSize).measureSteps(b)) })
	}
	if len(measured) < len(sizes) {
		return
	}
	for _, name := range scaledSteps {
		few, many := measured[0][name], measured[1][name]
		slowdown := many.took.Seconds() / few.took.Seconds() / 10
		row{
			work: fmt.Sprintf("%s, %d objects", name, sizes[1]), belay: many.String(), peer: fmt.Sprintf("%d objects: %s", sizes[0], few),
			result: fmt.Sprintf("%.2f× the time per object", slowdown), goal: fmt.Sprintf("%g×, %d MiB", slowdownGoal, memoryGoalMiB),
			met: slowdown <= slowdownGoal && many.peakMiB < memoryGoalMiB,
		}.print()
	}
}

// measureSteps takes an upgrade as far as apply and rolls it back, and then migrates the objects.
func (s *stock) measureSteps(b *testing.B) map[string]timing {
	timings := map[string][]timing{}
	note := func(name string, took timing) { timings[name] = append(timings[name], took) }
	for range *runs {
		w := s.begin(b, s.successor())
		note("plan", s.plan(b, w))
		note("backup", s.backUp(b, w))
		w.run(b, step("crd-migrate"))
		w.run(b, step("apply"))
		took, result := w.step(b, "rollback")
		require.Equal(b, "rolled-back", result.Get("state").Str)
		require.EqualValues(b, s.total(), result.Get("restored.untouched").Int()+result.Get("restored.restored").Int())
		note("rollback", took)
		note("crd-migrate", s.migrate(b, s.stopwatch))
	}
	summaries := map[string]timing{}
	for name, all := range timings {
		summaries[name] = summary(all)
	}
	return summaries
}
