//go:build e2e

package failures

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// resultsVariable names a folder in which each case leaves its result.
const resultsVariable = "BELAY_E2E_RESULTS"

type result struct {
	Summary string
	Right   bool
}

// String sets what is wrong in bold.
func (r result) String() string {
	if r.Right {
		return r.Summary
	}
	return "**" + r.Summary + "**"
}

func saveResult(t *testing.T, r result) {
	folder := os.Getenv(resultsVariable)
	if folder == "" {
		return
	}
	text, err := json.Marshal(r)
	require.NoError(t, err)
	path := filepath.Join(folder, t.Name())
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, text, 0o600))
}

func loadResult(t *testing.T, path ...string) result {
	text, err := os.ReadFile(filepath.Join(path...))
	if os.IsNotExist(err) {
		return result{Summary: "not measured"}
	}
	require.NoError(t, err)
	var r result
	require.NoError(t, json.Unmarshal(text, &r))
	return r
}

// score counts one tool's results on the cases that both tools play.
type score struct{ harmfulRight, harmlessRight, losses int }

func (s *score) add(c scenario, r result) {
	switch {
	case r.Right && c.harmless:
		s.harmlessRight++
	case r.Right:
		s.harmfulRight++
	case r.Summary == string(dataLost):
		s.losses++
	}
}

// TestComparison writes comparison.md from the results that earlier runs of TestPlainHelm and TestBelay left.
func TestComparison(t *testing.T) {
	folder := os.Getenv(resultsVariable)
	if folder == "" {
		t.Skip("make compare runs this")
	}
	var rows string
	var all, helmScore, belayScore score
	for _, section := range table {
		rows += fmt.Sprintf("\n### %s\n\n| Kind | Case | Plain Helm | Belay |\n|---|---|---|---|\n", section.name)
		for _, k := range section.kinds {
			title := k.name
			for _, c := range k.cases {
				helm, belay := result{Summary: "", Right: true}, loadResult(t, folder, "TestBelay", testName(k, c))
				if !c.belayOnly {
					helm = loadResult(t, folder, "TestPlainHelm", testName(k, c))
					all.add(c, result{Right: true})
					helmScore.add(c, helm)
					belayScore.add(c, belay)
				}
				name := c.name
				if c.harmless {
					name = "*Twin:* " + name
				}
				rows += "| " + strings.Join([]string{title, name, helm.String(), belay.String()}, " | ") + " |\n"
				title = ""
			}
		}
	}
	totals := fmt.Sprintf("\n### Totals\n\n| | Plain Helm | Belay |\n|---|---|---|\n"+
		"| Harmful cases that end right, of %d | %d | %d |\n| Harmless twins that end right, of %d | %d | %d |\n| Cases that lose data | %d | %d |\n",
		all.harmfulRight, helmScore.harmfulRight, belayScore.harmfulRight,
		all.harmlessRight, helmScore.harmlessRight, belayScore.harmlessRight, helmScore.losses, belayScore.losses)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "comparison.md"), []byte(rows+totals), 0o600))
}
