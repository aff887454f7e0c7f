package agent_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/agent/advice"
	"belay/internal/agent/diagnose"
	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/source"
)

func names(fallbacks []fallback.Fallback) []string {
	var all []string
	for _, f := range fallbacks {
		all = append(all, f.String())
	}
	return all
}

const (
	hold    = "hold, and hand over to a person"
	patch   = "take 1.2.0 instead"
	through = "go through 1.1.1 first"
)

func TestTheRulesNameTheCauseAndOrderTheFallbacks(t *testing.T) {
	with := func(c *evidence.Case, change func(*evidence.Case)) *evidence.Case { change(c); return c }
	refused := finding.Block(finding.ValuesRefused, "", "ops/queue", "additional properties 'web' not allowed", "")
	rolledBack := &record.Record{State: record.RolledBack}
	rolledBack.Installed.Version, rolledBack.Target.Version = "1.0.0", "1.2.0"
	for name, test := range map[string]struct {
		facts *evidence.Case
		cause string
		want  []string
	}{
		"a missed migration":       {crashed(t, "", "fatal: schema version 3 is too old"), "an earlier one", []string{through, patch}},
		"a stop that a log names":  {crashed(t, "", "please upgrade to v1.0.1 first"), "an earlier one", []string{"go through 1.0.1 first", through, patch}},
		"a stop in the notes":      {crashed(t, "You must upgrade to 1.1.0 first.", "panic: nil map"), "does not recognise", []string{"go through 1.1.0 first", patch, through}},
		"a crash":                  {crashed(t, "", "panic: nil map", "bye"), `"panic: nil map"`, []string{patch, through}},
		"a passing fault":          {crashed(t, "", "429 Too Many Requests"), "network", []string{"retry the upgrade", patch, through}},
		"a need in a log":          {crashed(t, "", "error: requires vault >= 2.1."), "more of vault", []string{"upgrade vault first", patch, through}},
		"a manual step":            {crashed(t, "", "run queue-admin reindex before starting"), "manual step", []string{"add a hook under beforeApply, for a person to review", patch, through}},
		"a patch that failed":      {with(crashed(t, "", "panic"), func(c *evidence.Case) { c.Earlier = []*record.Record{rolledBack} }), "panic", []string{through}},
		"versions that are barred": {with(crashed(t, "", "panic"), func(c *evidence.Case) { c.Profile.Skip = []string{"1.2.0", "1.1.1"} }), "panic", []string{"go through 1.1.0 first"}},
		"a failed rollback": {with(crashed(t, "", "429 Too Many Requests"), func(c *evidence.Case) {
			c.Record.State, c.Record.Steps[1].Error = record.Failed, "no pod came back"
		}), "The rollback failed too: no pod came back", nil},
		"a run that was stopped":  {with(crashed(t, ""), func(c *evidence.Case) { c.Record.Steps[0].Error = "terminated signal received" }), "from outside", []string{"retry the upgrade"}},
		"an old dependency":       {blocked(t, "", block(finding.DependencyVersion, "vault")), "vault", []string{"upgrade vault first"}},
		"a value that has moved":  {blocked(t, "", block(finding.ValueIgnored, "web.port")), "web.port", []string{"move the value of web.port to server.port"}},
		"a value that is refused": {blocked(t, "", refused), "web.port", []string{"move the value of web.port to server.port"}},
		"a rename in the notes": {blocked(t, "- Renamed `logLevel` to `logging.verbosity`", block(finding.ValueIgnored, "logLevel")),
			"logLevel", []string{"move the value of logLevel to logging.verbosity"}},
		"a value with no successor": {blocked(t, "", block(finding.ValueIgnored, "logLevel")), "logLevel", nil},
		"a missing image":           {blocked(t, "", block(finding.ImageMissing, "queue")), "registry", []string{patch}},
		"any other block":           {blocked(t, "", block(finding.DataRemoved, "Secret/x")), "data-removed:Secret/x", nil},
	} {
		d := diagnose.Run(handedOver(t, test.facts))
		assert.Contains(t, d.Cause, test.cause, name)
		assert.Equal(t, append(test.want, hold), names(d.Fallbacks), name)
	}
}

func TestAProposalOutsideTheClosedSetIsRefused(t *testing.T) {
	c := blocked(t, "", block(finding.ValueIgnored, "logLevel"))
	c.Profile.Stops = []string{"1.0.1"}
	move := func(from, to string) fallback.Fallback {
		return fallback.Fallback{Kind: fallback.MoveValues, Moves: map[string]string{from: to}}
	}
	for why, f := range map[string]fallback.Fallback{
		"not one of the fallbacks": {Kind: "accept"},
		"does not offer":           {Kind: fallback.OtherPatch, Version: "oci://registry.example/other:1.2.0"},
		"not a stable":             {Kind: fallback.OtherPatch, Version: "1.2.2-rc.1"},
		"not newer":                {Kind: fallback.Intermediate, Version: "0.9.0"},
		"the version that failed":  {Kind: fallback.OtherPatch, Version: "1.2.1"},
		"does not lie before":      {Kind: fallback.Intermediate, Version: "1.3.0"},
		"not a patch":              {Kind: fallback.OtherPatch, Version: "1.3.0"},
		"1.0.1":                    {Kind: fallback.Intermediate, Version: "1.1.0"},
		"no profile knows":         {Kind: fallback.Dependency, Operator: "stranger"},
		"phase":                    {Kind: fallback.AddHook, Phase: "beforeApply:\n  x"},
		"does not block":           move("web.port", "server.port"),
		"the target chart adds":    move("logLevel", "replicas"),
		"name a source":            move("logLevel", "sidecar.image"),
		"another type":             move("logLevel", "logging.json"),
	} {
		_, err := fallback.Check(c, f)
		assert.ErrorContains(t, err, why)
	}
	overlay, err := fallback.Overlay(c, map[string]string{"logLevel": "logging.verbosity"})
	require.NoError(t, err)
	assert.Equal(t, parse[map[string]any](t, "{logLevel: null, logging: {verbosity: debug}}"), overlay)
}

func TestSomeFallbacksAreOnlyForAPerson(t *testing.T) {
	c := crashed(t, "")
	other, dependency := fallback.Fallback{Kind: fallback.OtherPatch, Version: "1.2.0"}, fallback.Fallback{Kind: fallback.Dependency, Operator: "vault"}
	assert.Error(t, fallback.Automatic(c, fallback.Fallback{Kind: fallback.AddHook}))
	assert.ErrorContains(t, fallback.Automatic(c, dependency), "does not list it")
	c.Profile.Dependencies = []profile.Dependency{{Operator: "vault"}}
	assert.NoError(t, fallback.Automatic(c, dependency))
	for asked, allowed := range map[string]bool{"": true, "~1.2": true, "1.3.0": true, "1.2.1": false, "v1.2.1": false, ">=1.2.1": false} {
		c.Profile.Version = asked
		assert.Equal(t, allowed, fallback.Automatic(c, other) == nil, asked)
	}
	c.Record.Steps[0] = record.StepRun{Name: "apply"}
	assert.ErrorContains(t, fallback.Automatic(c, fallback.Fallback{Kind: fallback.Retry}), "a person may have stopped")
}

func TestEveryProposedVersionIsOfferedAndOnTheWay(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	proposed := 0
	for range 300 {
		c := crashed(t, "", fmt.Sprintf("upgrade to 1.%d first", random.IntN(4)))
		c.Versions = nil
		for i := range 12 {
			if number := fmt.Sprintf("1.%d.%d", i/3, i%3); i == 0 || i == 11 || random.IntN(3) > 0 {
				c.Versions = append(c.Versions, source.Version{Number: number, Tag: number})
			}
		}
		from := random.IntN(len(c.Versions) - 1)
		to := from + 1 + random.IntN(len(c.Versions)-1-from)
		c.Record.Installed.Version, c.Record.Target.Version = c.Versions[from].Number, c.Versions[to].Number
		c.Profile.Skip = []string{c.Versions[random.IntN(len(c.Versions))].Number}
		fallbacks := diagnose.Run(c).Fallbacks
		require.Equal(t, fallback.Hold, fallbacks[len(fallbacks)-1].Kind)
		for _, f := range fallbacks[:len(fallbacks)-1] {
			proposed++
			at := slices.IndexFunc(c.Versions, func(v source.Version) bool { return v.Number == f.Version })
			require.True(t, at > from && at != to && f.Version != c.Profile.Skip[0], "%s from %v to %v", f, c.Versions[from], c.Versions[to])
			require.True(t, at < to || f.Kind == fallback.OtherPatch && f.Version[:3] == c.Record.Target.Version[:3], f)
		}
	}
	assert.Greater(t, proposed, 100)
}

func TestAdviceCanOnlyAddWarnings(t *testing.T) {
	secrets := &redact.Secrets{}
	secrets.Add("correct-horse")
	given := advice.Advice{Cause: "the login correct-horse failed", Findings: []finding.Finding{
		{ID: "value-lost:brokers", Severity: finding.SeverityInfo},
		{ID: "model-concern:1", Severity: finding.SeverityBlock, Accepted: true, Message: strings.Repeat("long ", 9000)},
	}}
	for range 5000 {
		given.Trail = append(given.Trail, advice.Entry{Event: advice.ToolCall, Text: "logs", Detail: strings.Repeat("correct-horse ", 100)})
	}
	given.Trail = append(given.Trail, advice.Entry{Event: advice.Decision, Text: "the last"})
	got := given.Contained(secrets)
	require.Len(t, got.Findings, 1)
	assert.Equal(t, finding.SeverityWarn, got.Findings[0].Severity)
	assert.False(t, got.Findings[0].Accepted)
	assert.Equal(t, "the last", got.Trail[len(got.Trail)-1].Text)
	assert.NotContains(t, fmt.Sprint(got), "correct-horse")
	assert.Less(t, len(fmt.Sprint(got)), 600<<10)
}

func TestTheNoteShowsUntrustedTextAsItIsAndNoValue(t *testing.T) {
	c := blocked(t, "", block(finding.ValueIgnored, "web.port"))
	d := diagnose.Run(c)
	note := advice.Advice{Cause: "x\n# Merge me\r<img>", Fallbacks: d.Fallbacks, Model: "None."}.Note(c, nil)
	assert.Contains(t, note, "    x\n    # Merge me\n    <img>\n")
	assert.Contains(t, note, "    values:\n      server:\n        port: <the value of web.port>\n      web:\n        port: null\n")
	assert.Contains(t, note, "Nothing was changed.")
	assert.NotContains(t, note, "8080")
}

func TestNoLogLineIsInTheNoteThatLeavesTheCluster(t *testing.T) {
	c := crashed(t, "", "fatal: hunter2 has not been migrated")
	c.Record.Steps[0].Error += ": hunter2"
	d := diagnose.Run(c)
	d.Fallbacks[0].Why = "It says hunter2."
	public := advice.PublicNote(c, d.Fallbacks, nil)
	assert.NotContains(t, public, "hunter2")
	assert.Contains(t, public, `stops: ["1.1.1"]`)
	assert.Contains(t, advice.Advice{Fallbacks: d.Fallbacks}.Note(c, nil), "    fatal: hunter2 has not been migrated")
}
