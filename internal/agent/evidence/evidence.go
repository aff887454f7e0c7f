// Package evidence gathers what is known about one run, for review and replan to reason from.
package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/agent/usage"
	"belay/internal/crd"
	"belay/internal/helm"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/source"
	"belay/internal/stage"
)

// Case is one run and its surroundings. The notes, and the logs in the record, are untrusted text.
type Case struct {
	Record  *record.Record
	Profile *profile.Profile
	// Plan is empty if the run did not get as far.
	Plan *record.Plan
	// Earlier holds the release's other runs, newest first.
	Earlier []*record.Record
	// Versions is what the source offers, oldest first, and empty if it does not answer.
	Versions []source.Version
	Notes    []source.Note
	// Operators names the other operators that have a profile.
	Operators []string
	// InstalledDefaults and TargetDefaults are the two charts' default values.
	InstalledDefaults, TargetDefaults map[string]any
	// Pages are set by Masked.
	Pages Pages
	// Survey counts what uses the terms, among the live custom resources too.
	Survey func(context.Context, []usage.Term) usage.Survey `json:"-"`
}

// Gather reads what the cluster and the source hold about the session's run, all but the notes. It writes nothing.
func Gather(ctx context.Context, s *stage.Session, origin source.Source) (*Case, error) {
	c := &Case{Record: s.Record, Profile: s.Profile, Plan: &record.Plan{}}
	scan := func(ctx context.Context, def *crd.CRD, visit func(*unstructured.Unstructured) error) error {
		return crd.Scan(ctx, s.Cluster, def, crd.Readable(def), visit)
	}
	c.Survey = func(ctx context.Context, terms []usage.Term) usage.Survey {
		return usage.Take(ctx, c.Plan, scan, terms)
	}
	plan, err := s.Plan(ctx)
	if err == nil {
		c.Plan = plan
		err = c.readCharts(ctx, s.Records)
	}
	if err != nil && !errors.Is(err, record.ErrNoAttachment) {
		return nil, err
	}
	if c.Earlier, err = s.Records.OfRelease(ctx, s.Record.Release); err != nil {
		return nil, err
	}
	c.Earlier = slices.DeleteFunc(c.Earlier, func(r *record.Record) bool { return r.Run == s.Record.Run })
	// Without these there are only fewer fallbacks to choose from.
	c.Versions, _ = origin.Versions(ctx)
	fleet, _ := s.Home.Fleet(ctx)
	for name := range fleet.Profiles {
		if name != s.Record.Operator {
			c.Operators = append(c.Operators, name)
		}
	}
	slices.Sort(c.Operators)
	return c, nil
}

func (c *Case) readCharts(ctx context.Context, store record.Store) error {
	if c.Record.Release.Manifests || c.Plan.From.Revision.Chart == nil {
		return nil
	}
	pin, err := record.Pinned.Get(ctx, store, c.Record)
	if err != nil {
		return err
	}
	target, err := helm.Load(pin.Target)
	if err != nil {
		return err
	}
	installed, err := helm.Stored(&c.Plan.From.Revision, target)
	if err != nil {
		return err
	}
	c.InstalledDefaults = installed.OwnDefaults()
	c.TargetDefaults, err = target.Defaults()
	return err
}

// Notes fetches the notes of every version that a run crosses.
func Notes(ctx context.Context, origin source.Source, r *record.Record) []source.Note {
	version := func(v record.Version) source.Version {
		return source.Version{Number: v.Version, AppVersion: v.AppVersion}
	}
	return origin.Notes(ctx, version(r.Installed), version(r.Target))
}

const killed = "the step was killed"

// Interrupted reports whether the run was stopped from outside: by a person, a timeout or the loss of its pod.
func (c *Case) Interrupted() bool {
	_, message := c.Failure()
	return message == killed || strings.Contains(message, "signal received")
}

// Failure returns the step that failed first and its error, or nothing.
func (c *Case) Failure() (step, message string) {
	for _, s := range c.Record.Steps {
		if s.Error != "" {
			return s.Name, s.Error
		}
		if s.Ended.IsZero() {
			return s.Name, killed
		}
	}
	return "", ""
}

// Symptoms returns the lines that the failure left: its error, then the pods' states, events and logs.
func (c *Case) Symptoms() []string {
	_, message := c.Failure()
	lines := strings.Split(message, "\n")
	for _, log := range c.Record.Logs {
		lines = slices.Concat(lines, []string{fmt.Sprintf("pod %s: %s", log.Pod, log.Status)}, log.Events, log.Lines)
	}
	return slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
}

// Failed reports whether a run from the installed version to this one has had to be rolled back before.
func (c *Case) Failed(version string) bool {
	return slices.ContainsFunc(c.Earlier, func(r *record.Record) bool {
		return r.State == record.RolledBack && r.UndoneBy == "" && r.Undoes == "" &&
			source.Same(r.Target.Version, version) && source.Same(r.Installed.Version, c.Record.Installed.Version)
	})
}

// Clip bounds untrusted text, and makes it one line with no control characters.
func Clip(text string, most int) string {
	runes := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || r >= 0x7f && r <= 0xa0 }), " "))
	if len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return string(runes)
}
