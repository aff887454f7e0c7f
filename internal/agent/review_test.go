package agent_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/agent/notes"
	"belay/internal/agent/review"
	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/source"
)

func TestReviewWarnsOfWhatIsInUseAndOfNothingElse(t *testing.T) {
	for text, want := range map[string]string{
		"- Drops PigeonPost mode.":                                               "Broker:spec.pigeonPost",
		"- Pigeon Post is no longer supported.":                                  "Broker:spec.pigeonPost",
		"### Removed\n- `spec.pigeonPost`":                                       "Broker:spec.pigeonPost",
		"**Breaking changes**\r\n\r\n* `pigeonPost` now needs a licence\r\n":     "Broker:spec.pigeonPost",
		"- kind: removed\n  description: Support for pigeonPost":                 "Broker:spec.pigeonPost",
		"- feat(api)!: rework `Broker.spec.pigeonPost`":                          "Broker:spec.pigeonPost",
		"Support for `engine: steam` has been\nremoved.":                         "Broker:spec.engine=steam",
		"The diesel mode was removed.":                                           "Broker:spec.engine=diesel",
		"`flushInterval` is now required.":                                       "Broker:spec.flushInterval=",
		"The default of `smokeSignals` has changed.":                             "Broker:spec.smokeSignals=",
		"Remove the v1beta1 API.":                                                "v1beta1",
		"The Broker CRD has been removed.":                                       "Broker",
		"The value `logLevel` was renamed to `logging.verbosity`.":               "values:logLevel",
		"Removed the `--fast-path` flag.":                                        "Deployment:--fast-path",
		"The LazyAcks feature gate was removed.":                                 "Deployment:--feature-gates[*]=LazyAcks",
		"- Drops SmokeSignals mode.":                                             "",
		"Support for `engine: sail` has been removed from the Broker.":           "",
		"The field `smokeSignals` was removed. Use `pigeonPost` instead.":        "",
		"`smokeSignals` has been replaced by `pigeonPost`.":                      "",
		"Remove the v1alpha1 API in favour of v1.":                               "",
		"Removed the `--old-cache` flag.":                                        "",
		"`pigeonPost` is deprecated.":                                            "",
		"Add retries to `pigeonPost`.":                                           "",
		"There are no breaking changes to `pigeonPost`.":                         "",
		"### Bug fixes\n- Remove a stray log line from `pigeonPost`":             "",
		"### Documentation\n- Removed the `pigeonPost` example":                  "",
		"```\nRemoved support for pigeonPost\n```":                               "",
		"If you use `smokeSignals`, you must turn it off before upgrading.":      "",
		"- Fix a race that was breaking Broker restarts":                         "",
		"## Rolling back\nBefore you upgrade again, you must empty every queue.": "",
	} {
		var ids []string
		if want != "" {
			ids = []string{finding.ID(finding.NoteApplies, want)}
		}
		assert.Equal(t, ids, warnings(review.Read(t.Context(), handedOver(t, planned(t, text))).Findings), text)
	}
}

func TestAFindingQuotesTheNotesAndCountsTheObjects(t *testing.T) {
	findings := review.Read(t.Context(), planned(t, "- Drops PigeonPost mode ([#12](https://git.example.test/12))\n- Removed `pigeonPost`.\n- Removed the field `sails`.")).Findings
	require.Len(t, findings, 2)
	assert.Equal(t, `The notes of 1.2.1 announce a removal: "Drops PigeonPost mode" Here, 5 of 9 Broker objects set spec.pigeonPost.`, findings[0].Message)
	assert.Equal(t, []string{"Broker/ops/b0", "Broker/ops/b1", "Broker/ops/b2", "Broker/ops/b3", "Broker/ops/b4"}, findings[0].Examples)
	assert.Equal(t, []string{"Removed the field `sails`."}, findings[1].Examples)
	assert.Equal(t, finding.Risky, finding.Judge(findings))
}

func TestTheNotesOfEveryVersionCount(t *testing.T) {
	c := planned(t, "ACTION REQUIRED: drain every queue before upgrading.")
	c.Notes = append([]source.Note{
		{Version: "1.0.1", Text: "`pigeonPost` is deprecated."}, {Version: "1.1.0", Text: "Removed `pigeonPost`."}, {Version: "1.2.0", Title: "Changelog", Missing: "404"},
	}, c.Notes...)
	var got []string
	for _, f := range finding.Merge(review.Read(t.Context(), c).Findings) {
		got = append(got, string(f.Severity)+" "+string(f.Kind()))
	}
	assert.Equal(t, []string{"warn note-action", "warn note-applies", "info notes-missing"}, got)
}

func TestObjectsThatCannotBeReadAreNotTakenForUnused(t *testing.T) {
	c := planned(t, "Drops PigeonPost mode.")
	surveying(c, func(context.Context, *crd.CRD, func(*unstructured.Unstructured) error) error {
		return errors.New("the webhook is down")
	})
	assert.Equal(t, []string{"review-failed:objects"}, warnings(review.Read(t.Context(), c).Findings))
}

func TestQuietNotesAreNotAlarming(t *testing.T) {
	for text, alarming := range map[string]bool{
		"": false, "### Features\n- Add `turbo`\n### Fixes\n- Remove a needless lock": false, "No breaking changes.": false, "`turbo` is deprecated.": false,
		"BREAKING: metrics have new names": true, "Dropped support for Turbo.": true,
	} {
		assert.Equal(t, alarming, notes.Alarming([]source.Note{{Text: text}}), text)
	}
}

func TestAnyNotesGiveShortWarningsAtMost(t *testing.T) {
	pieces := []string{
		"\n", "\n\n", "- ", "  * ", "# ", "`", "```", "|", "**", ". ", "Removed ", "BREAKING ", "renamed to ", "is required ", "before upgrading ",
		"pigeonPost", "Broker", "Broker.", "v1beta1 ", "spec.", ":", "=", "--", "é\x00\x1b[2J", "\xff", "[a](", strings.Repeat("x", 900),
	}
	random := rand.New(rand.NewPCG(6, 6))
	seen := 0
	for range 150 {
		var text strings.Builder
		for range random.IntN(40) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		for _, f := range review.Read(t.Context(), planned(t, text.String())).Findings {
			if f.Severity == finding.SeverityWarn {
				seen++
			}
			require.NotEqual(t, finding.SeverityBlock, f.Severity, "%q", &text)
			require.Less(t, len(f.Message), 1500, "%q", &text)
			require.NotContains(t, f.Message+f.ID+strings.Join(f.Examples, ""), "\x1b", "%q", &text)
		}
	}
	assert.Greater(t, seen, 10, "too few of the notes gave a warning to check")
}

func BenchmarkAlarmingOn100KBOfNotes(b *testing.B) {
	all := []source.Note{{Text: strings.Repeat("- Let the scheduler read `spec.flushInterval` once for each Broker, and not on each pass (#1234)\n", 1000)}}
	for b.Loop() {
		notes.Alarming(all)
	}
}
