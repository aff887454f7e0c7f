// Package record keeps the run record: all that the steps of one run know, in Secrets of the upgraded cluster.
package record

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/finding"
	"belay/internal/release"
	"belay/internal/snapshot"
	"belay/internal/workload/pod"
)

// Format is the version of the record's format. Every later release reads it.
const Format = 1

// State says how far a change has come, or how it ended.
type State string

// The ladder, from the lowest rung up, and then the other endings.
const (
	Accepted        State = "accepted"
	Applied         State = "applied"
	Converged       State = "converged"
	ServiceVerified State = "service-verified"

	UpToDate       State = "up-to-date"
	Blocked        State = "blocked"
	Failed         State = "failed"
	RolledBack     State = "rolled-back"
	OutcomeUnknown State = "outcome-unknown"
)

// Record is one run on one release.
type Record struct {
	Format      int        `json:"format"`
	Run         string     `json:"run"`
	Release     release.ID `json:"release"`
	Operator    string     `json:"operator,omitempty"`
	Environment string     `json:"environment,omitempty"`
	PlanOnly    bool       `json:"planOnly,omitempty"`
	// Undoes is the run that this one reverses, and UndoneBy the run that reversed this one.
	Undoes   string `json:"undoes,omitempty"`
	UndoneBy string `json:"undoneBy,omitempty"`

	Started time.Time `json:"started"`
	Updated time.Time `json:"updated"`
	// Reserved is set from the backup until the run ends, and keeps other runs off the release.
	Reserved bool `json:"reserved,omitempty"`
	// FirstWrite is set before the first change to the release or its CRDs is sent.
	FirstWrite time.Time `json:"firstWrite,omitzero"`
	// Ended is set once no step but a rollback has anything left to do.
	Ended time.Time `json:"ended,omitzero"`

	Installed Version `json:"installed"`
	Target    Version `json:"target"`
	// Head is the newest revision of the release when the run began.
	Head int `json:"head"`
	// Request is a digest of the source and version that were asked for, so that a run is not resumed with others.
	Request string `json:"request,omitempty"`

	State       State             `json:"state"`
	Ladder      []Rung            `json:"ladder"`
	Steps       []StepRun         `json:"steps"`
	Findings    []finding.Finding `json:"findings"`
	Verdict     finding.Verdict   `json:"verdict,omitempty"`
	Fingerprint string            `json:"fingerprint,omitempty"`
	Backup      *snapshot.Receipt `json:"backup,omitempty"`
	// Logs holds the last lines and events of the pods that failed.
	Logs []pod.Log `json:"logs,omitempty"`
	// Journal lists the hooks and phases that are done and must not run again.
	Journal []string `json:"journal,omitempty"`
	// Attachments maps the name of each large part to the digest of its content.
	Attachments map[string]string `json:"attachments,omitempty"`

	// sent holds the digests of what this process read or sent, so that its own lost write is not taken for a rival.
	sent []string
	// stored is the metadata of the Secret as this process last saw it.
	stored *metav1.ObjectMeta
}

// Version is one side of an upgrade.
type Version struct {
	release.Metadata
	Revision int    `json:"revision,omitempty"`
	Digest   string `json:"digest,omitempty"`
	Source   string `json:"source,omitempty"`
}

// Rung is a state, when it was observed, and what showed it.
type Rung struct {
	State    State     `json:"state"`
	Time     time.Time `json:"time"`
	Evidence []string  `json:"evidence"`
}

// StepRun is the latest attempt at a step. A step that was killed has no end.
type StepRun struct {
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Error   string    `json:"error,omitempty"`
}

// Step returns the latest attempt at a step, or nil if it has not begun.
func (r *Record) Step(name string) *StepRun {
	if at := slices.IndexFunc(r.Steps, func(s StepRun) bool { return s.Name == name }); at >= 0 {
		return &r.Steps[at]
	}
	return nil
}

// Begin notes a new attempt at a step.
func (r *Record) Begin(name string) {
	r.Steps = append(slices.DeleteFunc(r.Steps, func(s StepRun) bool { return s.Name == name }), StepRun{Name: name, Started: time.Now()})
}

// Pass notes a step that took no time.
func (r *Record) Pass(name string) {
	r.Begin(name)
	r.Step(name).Ended = time.Now()
}

// Done reports whether a step has succeeded.
func (r *Record) Done(name string) bool {
	step := r.Step(name)
	return step != nil && !step.Ended.IsZero() && step.Error == ""
}

// Wrote reports whether the run may have changed the release or its CRDs.
func (r *Record) Wrote() bool { return !r.FirstWrite.IsZero() }

// Reached reports whether the run has ever been in a state.
func (r *Record) Reached(state State) bool {
	return slices.ContainsFunc(r.Ladder, func(rung Rung) bool { return rung.State == state })
}

// Corroborate adds evidence to the present state, which keeps its time.
func (r *Record) Corroborate(evidence []string) {
	rung := &r.Ladder[slices.IndexFunc(r.Ladder, func(rung Rung) bool { return rung.State == r.State })]
	for _, line := range evidence {
		if !slices.Contains(rung.Evidence, line) {
			rung.Evidence = append(rung.Evidence, line)
		}
	}
}

// Highest returns the top rung of the ladder that the run has reached.
func (r *Record) Highest() State {
	for _, state := range []State{ServiceVerified, Converged, Applied} {
		if r.Reached(state) {
			return state
		}
	}
	return Accepted
}

// Reach moves to a state. Observing it again replaces its evidence.
func (r *Record) Reach(state State, evidence []string) {
	r.State = state
	r.Ladder = append(slices.DeleteFunc(r.Ladder, func(rung Rung) bool { return rung.State == state }), Rung{state, time.Now(), evidence})
}

// End closes the run and frees the release.
func (r *Record) End() { r.Ended, r.Reserved = time.Now(), false }
