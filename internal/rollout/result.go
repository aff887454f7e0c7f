package rollout

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/step"
)

// Result is the JSON that a rollout prints.
type Result struct {
	step.Result
	Operators []Outcome `json:"operators"`
}

// Outcome is how far one operator has come.
type Outcome struct {
	Operator string       `json:"operator"`
	State    record.State `json:"state"`
	Reason   string       `json:"reason,omitempty"`
	// Clusters are those of the environments that the rollout got to.
	Clusters []Position `json:"clusters,omitempty"`
	Attempts []*Attempt `json:"attempts,omitempty"`
}

// Position is the version that was last seen in a cluster. It is empty if the rollout did not look.
type Position struct {
	Environment string `json:"environment,omitempty"`
	Cluster     string `json:"cluster,omitempty"`
	Version     string `json:"version,omitempty"`
}

// gravity orders the states from nothing done to worst. The gravest of its parts is the state of a whole.
var gravity = []record.State{
	record.UpToDate, record.ServiceVerified, record.Converged, Proposed, Held, Halted,
	record.Blocked, Refused, record.RolledBack, record.Failed, record.OutcomeUnknown,
}

func graver(a, b record.State) bool { return slices.Index(gravity, a) > slices.Index(gravity, b) }

// EngineResults returns what an engine shows: the state of the whole, and the last attempt if there is just one operator.
func (r *Result) EngineResults() map[string]string {
	results := r.Result.EngineResults()
	if len(r.Operators) == 1 && len(r.Operators[0].Attempts) > 0 {
		last := r.Operators[0].Attempts[len(r.Operators[0].Attempts)-1]
		results["verdict"], results["version"], results["digest"] = string(last.Verdict), last.Version, last.Digest
	}
	return results
}

// sum fills the result in, and returns the rollout's error.
func (r *Result) sum(operators []*operator) error {
	r.State, r.Operators = record.UpToDate, []Outcome{}
	var failures []error
	for _, o := range operators {
		outcome := o.outcome()
		slog.Info(strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", o.name, outcome.State, outcome.Reason), ": "))
		r.Operators = append(r.Operators, outcome)
		if graver(outcome.State, r.State) {
			r.State = outcome.State
		}
		r.Findings = append(r.Findings, o.findings...)
		for _, a := range outcome.Attempts {
			r.Findings = finding.Merge(r.Findings, a.Findings)
		}
		if o.err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", o.name, o.err))
		}
	}
	return gravest(failures)
}

func (o *operator) outcome() Outcome {
	outcome := Outcome{Operator: o.name, State: record.UpToDate}
	consider := func(state record.State, reason string) {
		if graver(state, outcome.State) {
			outcome.State, outcome.Reason = state, reason
		}
	}
	consider(o.stopped.state, o.stopped.reason)
	var reported bool
	for _, c := range o.clusters {
		outcome.Clusters = append(outcome.Clusters, Position{c.environment.Name, c.secret, c.installed})
		if c.held != "" {
			consider(Held, c.held)
		}
		if a := c.last(); a != nil {
			consider(a.State, a.Reason)
			reported = reported || a.failure() != nil
		}
	}
	if o.journal != nil {
		outcome.Attempts = o.journal.Attempts
	}
	if o.err != nil {
		if !reported || step.ExitStatus(o.err) == step.ExitOutcomeUnknown {
			consider(step.StateOf(o.err), "")
		}
		outcome.Reason = o.home.Secrets.Text(o.err.Error())
	}
	return outcome
}

// gravest returns one error with the words of all, and the exit status of the worst.
func gravest(failures []error) error {
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if len(failures) == 0 {
		return nil
	}
	order := []int{step.ExitOutcomeUnknown, step.ExitFailed, step.ExitBlocked, step.ExitBadInput}
	slices.SortStableFunc(failures, func(a, b error) int {
		return cmp.Compare(slices.Index(order, step.ExitStatus(a)), slices.Index(order, step.ExitStatus(b)))
	})
	worst := failures[0]
	for _, other := range failures[1:] {
		worst = fmt.Errorf("%w. Also %s", worst, other.Error())
	}
	return worst
}
