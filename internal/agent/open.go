package agent

import (
	"context"

	"belay/internal/agent/advice"
	"belay/internal/agent/desk"
	"belay/internal/agent/evidence"
	"belay/internal/agent/witness"
	"belay/internal/fault"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/stage"
)

// open gets a step its briefing. It returns nil if a person has asked about a run for which no advice is due.
func open(ctx context.Context, definition settings.Step, values settings.Consultation, result *Result, due func(*record.Record) (bool, error)) (*visit, error) {
	s, err := stage.Connect(ctx, values.Stage(), &stage.Result{Result: result.Result})
	if err != nil {
		return nil, err
	}
	v := &visit{result: result, box: advice.Box{Client: s.Home.Client}}
	if values.Briefing != "" {
		err = v.fromRollout(ctx, s, values.Briefing)
	} else {
		err = v.fromCluster(ctx, s, values, due)
	}
	if err != nil || v.Case == nil {
		return nil, err
	}
	v.begin(definition)
	return v, nil
}

// fromRollout reads nothing but the desk.
func (v *visit) fromRollout(ctx context.Context, s *stage.Session, name string) (err error) {
	d := desk.Desk{Client: s.Home.Client, Namespace: settings.AdviceNamespace, Name: name}
	v.box.Namespace = d.Namespace
	v.ask = func(ctx context.Context, q desk.Question) (desk.Answer, error) {
		ctx, cancel := context.WithTimeout(ctx, s.Settings.Timeout)
		defer cancel()
		return d.Ask(ctx, q)
	}
	v.Briefing, err = d.Briefing(ctx)
	return err
}

// fromCluster goes by the profile that the run was begun with. A profile that is named has the last word on the model and on where the notes are.
func (v *visit) fromCluster(ctx context.Context, s *stage.Session, values settings.Consultation, due func(*record.Record) (bool, error)) error {
	if values.Operator != "" || values.Profile != "" {
		if err := s.LoadProfile(ctx); err != nil {
			return err
		}
	}
	r, err := findRun(ctx, s, values)
	if err != nil {
		return err
	}
	v.result.describe(r)
	if needed, err := due(r); !needed {
		return err
	}
	resumed, err := s.Resume(ctx, r)
	if err != nil {
		return err
	}
	if named := s.Profile; named != nil {
		resumed.Profile.Agent, resumed.Profile.Releases = named.Agent, named.Releases
	}
	origin, err := source.Open(ctx, resumed.Profile, s.Home.Secret)
	if err != nil {
		return err
	}
	w, err := witness.Gather(ctx, *resumed, origin, evidence.Notes(ctx, origin, r))
	if err != nil {
		return err
	}
	v.Briefing, v.ask, v.box.Namespace = w.Briefing(ctx), w.Answer, settings.ReadOnlyNamespace
	return record.Store{Client: v.box.Client, Namespace: v.box.Namespace}.Prepare(ctx)
}

// findRun leaves the session with the store in which it found the record.
func findRun(ctx context.Context, s *stage.Session, values settings.Consultation) (*record.Record, error) {
	r, err := s.FindRecord(ctx, values.Run)
	if err == nil && r == nil && values.RecordNamespace == "" {
		s.Records.Namespace = settings.ReadOnlyNamespace
		r, err = s.FindRecord(ctx, values.Run)
	}
	if err == nil && r == nil {
		err = fault.BadInput("run %s has no record: set BELAY_RUN to the ID of a plan or a stage", values.Run)
	}
	return r, err
}
