package evidence

import (
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"belay/internal/crd"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/step"
	"belay/internal/workload/pod"
)

// Masked returns all that review and replan reason from, and no more: no manifest, no source, and of the user's values
// only the keys and types. It names what it keeps, so that a new field of a record or a profile stays behind.
func (c *Case) Masked(secrets *redact.Secrets) *Case {
	mask := func(value any) any {
		if text, ok := value.(string); ok {
			return secrets.Text(text)
		}
		return value
	}
	blank := func(value any) any { return reflect.Zero(reflect.TypeOf(value)).Interface() }
	p := c.Profile
	masked := &Case{
		Record: outline(c.Record), Plan: &record.Plan{}, Versions: c.Versions, Operators: c.Operators, Survey: c.Survey,
		Profile: &profile.Profile{
			Version: p.Version, Hops: p.Hops, Stops: p.Stops, Skip: p.Skip, MinimumAge: p.MinimumAge, Dependencies: p.Dependencies,
			Values: changeLeaves(p.Values, blank), Agent: profile.Agent{Model: p.Agent.Model},
		},
		InstalledDefaults: changeLeaves(c.InstalledDefaults, mask), TargetDefaults: changeLeaves(c.TargetDefaults, mask),
		Pages: Pages{secrets.Text(notesPage(c.Notes)), secrets.Text(crdChanges(c.Plan)), secrets.Text(manifestChanges(c))},
	}
	masked.Plan.From.Revision.Values = changeLeaves(c.Plan.From.Revision.Values, blank)
	masked.Plan.From.CRDs, masked.Plan.To.CRDs = namesOf(c.Plan.From.CRDs), namesOf(c.Plan.To.CRDs)
	// The rules read the notes as they were published: a masked word there may be the very value that is in use.
	for _, note := range c.Notes {
		note.URL, note.Missing = secrets.Text(note.URL), secrets.Text(note.Missing)
		masked.Notes = append(masked.Notes, note)
	}
	for _, earlier := range c.Earlier {
		masked.Earlier = append(masked.Earlier, outline(earlier))
	}
	r := masked.Record
	r.Findings = step.Redacted(secrets, c.Record.Findings)
	for _, attempt := range c.Record.Steps {
		attempt.Error = secrets.Text(attempt.Error)
		r.Steps = append(r.Steps, attempt)
	}
	for _, log := range c.Record.Logs {
		r.Logs = append(r.Logs, pod.Log{Pod: log.Pod, Status: secrets.Text(log.Status), Lines: secrets.Lines(log.Lines), Events: secrets.Lines(log.Events)})
	}
	return masked
}

// outline is a record without its free text.
func outline(r *record.Record) *record.Record {
	return &record.Record{
		Run: r.Run, Release: r.Release, Undoes: r.Undoes, UndoneBy: r.UndoneBy, Started: r.Started, Reserved: r.Reserved, FirstWrite: r.FirstWrite,
		Installed: r.Installed, Target: r.Target, State: r.State, Verdict: r.Verdict,
	}
}

func namesOf(defs []crd.CRD) (named []crd.CRD) {
	for _, def := range defs {
		named = append(named, crd.CRD{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: def.Spec.Group, Names: def.Spec.Names}})
	}
	return named
}

// changeLeaves copies Helm values with each scalar changed. Lists come out empty, since no rule looks into one.
func changeLeaves(values map[string]any, change func(any) any) map[string]any {
	changed := map[string]any{}
	for key, value := range values {
		switch value := value.(type) {
		case nil:
			changed[key] = nil
		case map[string]any:
			changed[key] = changeLeaves(value, change)
		case []any:
			changed[key] = []any{}
		default:
			changed[key] = change(value)
		}
	}
	return changed
}
