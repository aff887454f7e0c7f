package eval_test

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/agent/advice"
	"belay/internal/agent/consult"
	"belay/internal/agent/evidence"
	"belay/internal/agent/model"
	"belay/internal/agent/notes"
	"belay/internal/agent/review"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/redact"
)

type score struct{ relevant, found, warnings, falseAlarms int }

// documented is the table in docs/agent.md. The other upgrades score zero throughout.
var documented = map[string]score{
	"cert-manager_1.6.3_1.7.0": {2, 1, 3, 1},
	"karpenter_0.37.0_1.0.0":   {16, 13, 20, 3},
	"metallb_0.13.12_0.14.3":   {1, 1, 1, 0},
	"metallb_0.14.9_0.15.2":    {1, 1, 1, 0},
	"strimzi_0.51.0_1.0.0":     {4, 2, 3, 1},
}

// warning is a finding that raises the verdict, and the line of the notes that it quotes.
type warning struct {
	line int
	text string
}

func scoreOf(t *testing.T, l labels, warnings []warning) score {
	s := score{relevant: len(l.Changes), warnings: len(warnings)}
	found := map[int]bool{}
	for _, w := range warnings {
		verdict := "hit"
		if at := l.covering(w.line); at >= 0 {
			found[at] = true
		} else {
			verdict = "FALSE ALARM"
			s.falseAlarms++
		}
		t.Logf("%s, line %d: %s", verdict, w.line, w.text)
	}
	for i, change := range l.Changes {
		if !found[i] {
			t.Logf("MISSED: %s", change.What)
		}
	}
	s.found = len(found)
	return s
}

// TestReviewOnTheCorpus scores the rules, or with BELAY_EVAL_URL the rules and a model together.
func TestReviewOnTheCorpus(t *testing.T) {
	root := os.Getenv("BELAY_CORPUS")
	if root == "" {
		t.Skip("BELAY_CORPUS is not set")
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	endpoint := endpointOf(t)
	all := read[map[string]labels](t, "testdata/labels.yaml")
	var total score
	for _, folder := range slices.Sorted(maps.Keys(all)) {
		t.Run(folder, func(t *testing.T) {
			c := load(t, filepath.Join(root, folder), all[folder])
			report := review.Read(t.Context(), c)
			var warnings []warning
			for _, outcome := range report.Outcomes {
				if f := outcome.Finding; f != nil && f.Severity == finding.SeverityWarn {
					warnings = append(warnings, warning{outcome.Change.Line, f.Message})
				}
			}
			if endpoint != nil {
				warnings = append(warnings, ask(t, endpoint, c, report)...)
			}
			t.Logf("alarming: %t; %d changes", notes.Alarming(c.Notes), len(report.Outcomes))
			own := scoreOf(t, all[folder], warnings)
			total = score{total.relevant + own.relevant, total.found + own.found, total.warnings + own.warnings, total.falseAlarms + own.falseAlarms}
			if endpoint == nil {
				assert.Equal(t, documented[folder], own, "docs/agent.md states these figures")
			}
			assert.True(t, notes.Alarming(c.Notes) || len(all[folder].Changes) == 0, "a rollout would not have these notes reviewed")
		})
	}
	t.Logf("TOTAL: %d of %d relevant changes found; %d of %d warnings are false alarms", total.found, total.relevant, total.falseAlarms, total.warnings)
}

func endpointOf(t *testing.T) *model.Endpoint {
	settings := profile.Model{URL: os.Getenv("BELAY_EVAL_URL"), Name: os.Getenv("BELAY_EVAL_MODEL")}
	if settings.URL == "" {
		return nil
	}
	var secret map[string][]byte
	if key := os.Getenv("BELAY_EVAL_KEY"); key != "" {
		secret = map[string][]byte{model.TokenKey: []byte(key)}
	}
	endpoint, err := model.Open(settings, secret)
	require.NoError(t, err)
	return endpoint
}

func ask(t *testing.T, endpoint *model.Endpoint, c *evidence.Case, report review.Report) (warnings []warning) {
	a := advice.Advice{Findings: report.Findings}
	concerns := (&consult.Consultation{Endpoint: endpoint, Case: c, Secrets: &redact.Secrets{}}).Review(t.Context(), &a)
	t.Log(a.Model)
	assert.False(t, slices.ContainsFunc(a.Findings, func(f finding.Finding) bool { return f.Kind() == finding.ModelUnavailable }), "the model was not measured here")
	for _, concern := range concerns {
		warnings = append(warnings, warning{lineOf(c.Notes[0].Text, concern.Quote), "the model: " + concern.Summary})
	}
	return warnings
}

// lineOf returns the line on which a quotation begins, or 0 if it is not from the notes.
func lineOf(text, quote string) int {
	bare := strings.NewReplacer(" ", "", "\t", "", "\r", "", "`", "", "*", "")
	text = bare.Replace(text)
	at := strings.Index(strings.ReplaceAll(text, "\n", ""), strings.ReplaceAll(bare.Replace(quote), "\n", ""))
	for i, line := range strings.Split(text, "\n") {
		if at >= 0 && at < len(line) {
			return i + 1
		}
		at -= len(line)
	}
	return 0
}
