//go:build e2e

package failures

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/e2e/harness"
)

// kind is one way in which upgrades fail.
type kind struct {
	name  string
	cases []scenario
}

// scenario sets a cluster up, upgrades, and judges the end state.
type scenario struct {
	name string
	play func(*scene)
	// harmless marks a twin: it looks like its kind, and must go through.
	harmless bool
	// belayOnly marks what plain Helm has no counterpart of.
	belayOnly bool
	// manifests marks what is also played on plain manifests.
	manifests bool
}

type section struct {
	name  string
	kinds []kind
}

var table = []section{
	{"Data loss", slices.Concat(pruningKinds, schemaLossKinds, restoreKinds)},
	{"Wedged", slices.Concat(storageKinds, webhookKinds, historyKinds)},
	{"False success", slices.Concat(strandingKinds, operatorKinds, valuesKinds, ownerKinds)},
	{"Partial failure", refusalKinds},
}

// sampleShare keeps a sampled run to about four minutes on two cores.
const sampleShare = 0.12

func TestEveryKindHasATwin(t *testing.T) {
	for _, section := range table {
		for _, k := range section.kinds {
			assert.True(t, slices.ContainsFunc(k.cases, func(c scenario) bool { return c.harmless }), "%s has no harmless case", k.name)
			assert.True(t, slices.ContainsFunc(k.cases, func(c scenario) bool { return !c.harmless }), "%s has no harmful case", k.name)
		}
	}
}

func TestBelay(t *testing.T) {
	t.Parallel()
	playTable(t, belayOnRelease{}, func(scenario) bool { return true })
}

func TestBelayOnManifests(t *testing.T) {
	t.Parallel()
	playTable(t, belayOnManifests{}, func(c scenario) bool { return c.manifests })
}

// TestPlainHelm only takes measurements: it fails when a case cannot be set up, not when Helm goes wrong.
// It runs alone, since what Helm wedges can stall the garbage collector for everyone.
func TestPlainHelm(t *testing.T) {
	if os.Getenv(resultsVariable) == "" {
		t.Skip("make compare runs this")
	}
	playTable(t, plainHelm{}, func(c scenario) bool { return !c.belayOnly })
}

func playTable(t *testing.T, d driver, chosen func(scenario) bool) {
	for _, section := range table {
		for _, k := range section.kinds {
			for _, c := range k.cases {
				if !chosen(c) {
					continue
				}
				t.Run(testName(k, c), func(t *testing.T) {
					harness.Sample(t, sampleShare)
					t.Parallel()
					s := &scene{Case: harness.New(t), driver: d}
					// Deferred, so that a case that ends early is not left with an earlier result.
					defer func() { saveResult(t, s.verdict()) }()
					c.play(s)
				})
			}
		}
	}
}

func testName(k kind, c scenario) string {
	words := strings.FieldsFunc(k.name+" -- "+c.name, func(r rune) bool { return strings.ContainsRune(" /,':()", r) })
	return strings.Join(words, "_")
}
