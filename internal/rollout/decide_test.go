package rollout

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/step"
)

// promoted is the record of a routine stage that was verified.
func promoted(version string, changes ...func(*record.Record)) *record.Record {
	r := &record.Record{Run: "run-" + version, Verdict: finding.Routine}
	r.FirstWrite, r.Target.Version, r.Target.Digest = r.Started.AddDate(1, 0, 0), version, "sha256:"+version
	r.Installed.Version = "1.0.0"
	r.Reach(record.ServiceVerified, []string{"the canary turned ready"})
	r.Pass(settings.Promote.Name)
	for _, change := range changes {
		change(r)
	}
	return r
}

func in(state record.State) func(*record.Record) {
	return func(r *record.Record) { r.Reach(state, nil) }
}

func unpromoted(r *record.Record) { r.Steps = nil }
func undone(r *record.Record)     { r.UndoneBy = "undo" }

func staging(runs ...*record.Record) []history { return []history{{"staging", runs}} }

func hopsOf(t *testing.T, installed, offered string, policy source.Policy, ahead, trodden string) string {
	t.Helper()
	var versions []source.Version
	for number := range strings.FieldsSeq(offered) {
		versions = append(versions, source.Version{Number: number})
	}
	var runs []*record.Record
	for version := range strings.FieldsSeq(trodden) {
		runs = append(runs, promoted(version))
	}
	path, err := route(installed, versions, policy, lead{ahead, staging(runs...)})
	require.NoError(t, err, "%s → %s among %s", installed, ahead, offered)
	var hops []string
	for _, hop := range path {
		hops = append(hops, hop.Number)
	}
	return strings.Join(hops, " ")
}

func TestRoute(t *testing.T) {
	const offered = "1.0.0 1.1.0 1.1.1 1.2.0 1.2.1 1.3.0 2.0.0"
	for name, row := range map[string]struct {
		policy               source.Policy
		ahead, trodden, want string
	}{
		"the first environment takes the newest patches": {want: "1.1.1 1.2.1 1.3.0"},
		"an exact version is reached hop by hop":         {policy: source.Policy{Version: "1.2.0"}, want: "1.1.1 1.2.0"},
		"a later one takes what was verified":            {ahead: "1.2.0", trodden: "1.1.0 1.2.0", want: "1.1.0 1.2.0"},
		"and skips no minor version that was not":        {ahead: "1.2.0", trodden: "1.2.0", want: "1.1.1 1.2.0"},
		"and stays while the one before does":            {ahead: "1.0.0"},
		"and keeps to its own constraint":                {policy: source.Policy{Version: "~1.1"}, ahead: "2.0.0", want: "1.1.1"},
		"and to its major version":                       {ahead: "2.0.0", want: "1.1.1 1.2.1 1.3.0"},
		"and to the skip list":                           {policy: source.Policy{Skip: []string{"1.2.0"}}, ahead: "1.2.0", trodden: "1.1.0 1.2.0", want: "1.1.0"},
		"a direct hop ends where the one before is":      {policy: source.Policy{Direct: true}, ahead: "1.2.0", trodden: "1.2.0", want: "1.2.0"},
		"so does one to an exact version":                {policy: source.Policy{Version: "1.3.0"}, ahead: "1.1.0", trodden: "1.1.0", want: "1.1.0"},
	} {
		assert.Equal(t, row.want, hopsOf(t, "1.0.0", offered, row.policy, row.ahead, row.trodden), name)
	}
}

func TestALaterEnvironmentNeverOvertakesAndNeverSkipsAMinorVersion(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 1000 {
		var offered, trodden []string
		for i := range 15 {
			if version := fmt.Sprintf("1.%d.%d", i/3, i%3); i == 0 || random.IntN(2) == 0 {
				if offered = append(offered, version); random.IntN(3) == 0 {
					trodden = append(trodden, version)
				}
			}
		}
		installed, ahead := offered[random.IntN(len(offered))], offered[random.IntN(len(offered))]
		trodden = slices.DeleteFunc(trodden, func(version string) bool { return source.Newer(version, ahead) })
		about := fmt.Sprint(installed, " ", ahead, offered, trodden)
		hops := strings.Fields(hopsOf(t, installed, strings.Join(offered, " "), source.Policy{}, ahead, strings.Join(trodden, " ")))
		if !source.Newer(ahead, installed) {
			require.Empty(t, hops, about)
			continue
		}
		require.Equal(t, ahead, hops[len(hops)-1], about)
		for _, version := range offered {
			sibling := func(other string) bool { return minorOf(other) == minorOf(version) }
			if source.Newer(version, installed) && !source.Newer(version, ahead) && !sibling(installed) {
				hop := hops[slices.IndexFunc(hops, sibling)]
				require.True(t, hop == ahead || slices.Contains(trodden, hop) || !slices.ContainsFunc(trodden, sibling), about)
			}
		}
	}
}

func TestOnlyFullEvidenceAndARoutinePlanPassTheGate(t *testing.T) {
	good := promoted("1.1.0")
	for name, row := range map[string]struct {
		histories []history
		verdict   finding.Verdict
		objection string
	}{
		"verified and routine": {staging(good), finding.Routine, ""},
		"mended since":         {staging(good, promoted("1.1.0", unpromoted, in(record.RolledBack))), finding.Routine, ""},
		"after bad values": {
			staging(promoted("1.1.0", unpromoted, in(record.RolledBack), func(r *record.Record) { r.Installed = r.Target }), good), finding.Routine, "",
		},
		"risky here":           {staging(good), finding.Risky, "its plan here is risky"},
		"risky there":          {staging(promoted("1.1.0", func(r *record.Record) { r.Verdict = finding.Risky })), finding.Routine, "in staging was risky"},
		"only converged":       {staging(promoted("1.1.0", in(record.Converged))), finding.Routine, "no check"},
		"upgraded by hand":     {staging(promoted("1.0.5")), finding.Routine, "no run in staging"},
		"not in every cluster": {append(staging(good), history{place: "second"}), finding.Routine, "no run in second"},
		"other bytes": {
			append(staging(good), history{"second", []*record.Record{promoted("1.1.0", func(r *record.Record) { r.Target.Digest = "other" })}}),
			finding.Routine, "other bytes",
		},
	} {
		proof := proofOf(row.histories, "1.0.0", "1.1.0")
		reasons := objections(&Attempt{Proof: &proof, Verdict: row.verdict}, false)
		assert.Empty(t, proof.Disproof, name)
		assert.Equal(t, row.objection == "", len(reasons) == 0, name)
		assert.Contains(t, strings.Join(reasons, "\n"), row.objection, name)
	}
	assert.Equal(t, good.Target.Digest, proofOf(staging(good), "1.0.0", "v1.1.0").Digest)
	assert.Empty(t, objections(&Attempt{Verdict: finding.Risky}, false), "a risky stage runs in the first environment")
	assert.NotEmpty(t, objections(&Attempt{Verdict: finding.Routine}, true))
	for _, r := range []*record.Record{promoted("1.1.0", undone), promoted("1.1.0", unpromoted), promoted("1.1.0", unpromoted, in(record.RolledBack))} {
		assert.NotEmpty(t, proofOf(staging(r, good), "1.0.0", "1.1.0").Disproof, r.State)
	}
}

func TestEvidenceReachesBackToTheRunThatBroughtTheVersion(t *testing.T) {
	run := func(from, to string, verdict finding.Verdict) *record.Record {
		return promoted(to, func(r *record.Record) { r.Run, r.Installed.Version, r.Verdict = from+"-"+to, from, verdict })
	}
	hop, riskyHop := run("1.1.0", "1.2.0", finding.Routine), run("1.1.0", "1.2.0", finding.Risky)
	values, riskyValues := run("1.2.0", "1.2.0", finding.Routine), run("1.2.0", "1.2.0", finding.Risky)
	for name, row := range map[string]struct {
		histories   []history
		from, doubt string
	}{
		"all routine":                    {staging(values, hop), "1.1.0", ""},
		"values after a risky hop":       {staging(values, riskyHop), "1.1.0", "was risky"},
		"values after risky values":      {staging(values, riskyValues, hop), "1.1.0", "was risky"},
		"values after a hop by hand":     {staging(values), "1.1.0", "only changes made after it"},
		"by hand, the second time":       {staging(values, run("1.2.0", "1.1.0", finding.Routine), hop), "1.1.0", "only changes made after it"},
		"from another minor version":     {staging(hop), "1.0.0", "from 1.1.0, and not from 1.0.0"},
		"from another patch":             {staging(hop), "1.1.3", ""},
		"only values, the hop behind it": {staging(values, riskyHop), "1.2.0", ""},
		"only values, and never a hop":   {staging(values), "1.2.0", ""},
		"only values, some risky":        {staging(values, riskyValues, hop), "1.2.0", "was risky"},
	} {
		doubts := proofOf(row.histories, row.from, "1.2.0").Doubts
		assert.Equal(t, row.doubt == "", len(doubts) == 0, name)
		assert.Contains(t, strings.Join(doubts, "\n"), row.doubt, name)
	}
	assert.Equal(t, []string{values.Run, hop.Run}, proofOf(staging(values, hop), "1.1.0", "1.2.0").Runs, "reviews are found by these")
}

func TestAnEditionChangesWithWhatAProfileSays(t *testing.T) {
	edition := func(text string) string {
		p, err := profile.Parse([]byte(text))
		require.NoError(t, err)
		return editionOf(p)
	}
	assert.Equal(t, edition("values: {a: 1, b: 2}"), edition("# A comment.\nvalues: {b: 2, a: 1}"))
	seen := map[string]bool{}
	for _, text := range []string{
		"values: {a: 1}", "values: {a: 2}", "accept: [edit-overwritten]", "environments: [{name: a, soak: 1m}]", "environments: [{name: a, soak: 2m}]",
		"environments: [{name: a, windows: [{from: '01:00'}]}]", "environments: [{name: a, windows: [{from: '02:00'}]}]",
	} {
		assert.False(t, seen[edition(text)], text)
		seen[edition(text)] = true
	}
}

func TestWhatATriggerDoesNotTryAgain(t *testing.T) {
	failed := staging(promoted("1.1.0", unpromoted, in(record.RolledBack)))
	journal := func(attempts ...*Attempt) *Journal { return &Journal{Run: "earlier", Attempts: attempts} }
	headedFor := []*Journal{journal(&Attempt{Environment: "staging", Version: "1.1.0", Goal: "1.2.0", Stage: "s"})}
	refused := &Attempt{Environment: "staging", Version: "1.1.0", Goal: "1.1.0", State: Refused}
	for name, row := range map[string]struct {
		past          past
		version, goal string
		held          bool
	}{
		"it failed":                   {pastOf("staging", failed, nil), "1.1.0", "1.1.0", true},
		"it was undone":               {pastOf("staging", staging(promoted("1.1.0", undone)), nil), "1.1.0", "1.1.0", true},
		"it failed on the way":        {pastOf("staging", failed, headedFor), "1.1.0", "1.2.0", true},
		"a newer goal has appeared":   {pastOf("staging", failed, headedFor), "1.1.0", "1.2.1", false},
		"a patch has appeared":        {pastOf("staging", failed, headedFor), "1.1.1", "1.2.0", false},
		"a person has got it through": {pastOf("staging", staging(promoted("1.1.0"), failed[0].runs[0]), nil), "1.1.0", "1.1.0", false},
		"it was refused":              {pastOf("staging", nil, []*Journal{journal(refused)}), "1.1.0", "1.1.0", true},
		"it was refused elsewhere":    {pastOf("production", nil, []*Journal{journal(refused)}), "1.1.0", "1.1.0", false},
		"it was approved since":       {pastOf("staging", nil, append(slices.Clone(headedFor), journal(refused))), "1.1.0", "1.1.0", false},
	} {
		assert.Equal(t, row.held, row.past.holds(row.version, row.goal) != "", name)
	}
}

func TestTheRecordSaysHowAStageEnded(t *testing.T) {
	engine := launch.Ending{Error: "pod deleted"}
	rollback := func(r *record.Record) {
		r.Steps = []record.StepRun{{Name: settings.Rollback.Name, Error: "no way back"}}
	}
	for _, row := range []struct {
		record *record.Record
		ending launch.Ending
		state  record.State
		reason string
	}{
		{promoted("1.1.0"), engine, record.ServiceVerified, "canary"},
		{promoted("1.1.0", unpromoted), launch.Ending{}, record.OutcomeUnknown, "neither promoted nor rolled back"},
		{promoted("1.1.0", unpromoted, in(record.Failed)), engine, record.OutcomeUnknown, "pod deleted"},
		{promoted("1.1.0", rollback, in(record.Failed)), engine, record.Failed, "rollback: no way back"},
		{promoted("1.1.0", unpromoted, in(record.RolledBack)), engine, record.RolledBack, "pod deleted"},
		{&record.Record{State: record.Accepted}, engine, record.Failed, "pod deleted"},
		{nil, launch.Ending{State: record.Blocked, Error: "other bytes"}, record.Blocked, "other bytes"},
		{nil, launch.Ending{}, record.Failed, "without saying why"},
	} {
		state, reason := outcomeOf(row.record, row.ending)
		assert.Equal(t, row.state, state, reason)
		assert.Contains(t, reason, row.reason)
	}
}

func TestTheWorstFailureDecidesTheExitStatus(t *testing.T) {
	err := gravest([]error{fault.Blocked("one"), nil, errors.New("two"), fault.BadInput("three")})
	assert.Equal(t, step.ExitFailed, step.ExitStatus(err))
	assert.EqualError(t, err, "two. Also one. Also three")
	assert.Equal(t, step.ExitOutcomeUnknown, step.ExitStatus(gravest([]error{err, launch.Unknown("four")})))
	assert.NoError(t, gravest([]error{nil}))
}

func TestAnEventOnlySelectsAmongProfiles(t *testing.T) {
	event := settings.Sequence{Trigger: settings.ByEvent, Repository: "Makers/Widget"}
	for text, selected := range map[string]bool{
		"{chart: 'oci://registry.example/widget', releases: {github: makers/widget}}":               true,
		"{chart: 'oci://registry.example/widget', releases: {github: makers/widget}, manual: true}": false,
		"{chart: 'oci://registry.example/widget', releases: {github: makers/widgets}}":              false,
		"{chart: 'oci://registry.example/makers/widget'}":                                           false,
		"{manifests: 'https://github.com/makers/widget/releases/download/{version}/all.yaml'}":      true,
		"{manifests: 'https://github.com/makers/widget.git//config?ref={version}'}":                 true,
	} {
		p, err := profile.Parse([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, selected, passedOver(event, p) == "", text)
	}
}

func TestAPullRequestQuotesNoFailure(t *testing.T) {
	failure := func(state record.State) func(*record.Record) {
		return func(r *record.Record) { r.Reach(state, []string{"the pod said hunter2"}) }
	}
	histories := staging(
		promoted("1.1.0", unpromoted, failure(record.RolledBack), func(r *record.Record) { r.Run, r.Installed = "values", r.Target }),
		promoted("1.1.0", failure(record.Failed), func(r *record.Record) { r.State = record.ServiceVerified }),
	)
	body := describe(&Attempt{Version: "1.1.0", Proof: new(proofOf(histories, "1.0.0", "1.1.0"))}, "production", histories)
	assert.Contains(t, body, "the canary turned ready")
	assert.NotContains(t, body, "hunter2")
}

func TestPlansPushOutNoStageAndNoRefusal(t *testing.T) {
	many := func(count int, a Attempt) (journals []*Journal) {
		for i := range count {
			journals = append(journals, &Journal{Run: fmt.Sprint(a.State, i), Attempts: []*Attempt{&a}})
		}
		return journals
	}
	plans, stages := many(keptJournals+3, Attempt{State: Proposed}), many(keptJournals, Attempt{Stage: "s"})
	assert.Equal(t, slices.Concat(plans[keptJournals:], stages[keptJournals-1:]), surplus(slices.Concat(plans, many(1, Attempt{State: Refused}), stages)))
}
