package rollout

import (
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/settings"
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
