package rollout

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"belay/internal/finding"
	"belay/internal/record"
)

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

func TestARunThatIsUnderWayDisprovesNothing(t *testing.T) {
	soaking := promoted("1.1.0", unpromoted, func(r *record.Record) { r.Installed, r.Reserved = r.Target, true })
	assert.Empty(t, finalDisproof(staging(soaking, promoted("1.1.0")), "1.1.0"))
	assert.Contains(t, finalDisproof(staging(soaking, promoted("1.1.0", undone)), "1.1.0"), "was undone")
	assert.Contains(t, finalDisproof(staging(promoted("1.1.0", unpromoted, in(record.RolledBack))), "1.1.0"), "ended as")
}
