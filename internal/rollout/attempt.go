package rollout

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"belay/internal/agent/fallback"
	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/gitops"
	"belay/internal/record"
	"belay/internal/rollout/launch"
)

// The states that a rollout has beside those of a stage.
const (
	// Proposed means that a pull request holds the upgrade.
	Proposed record.State = "proposed"
	// Held means that a newer version is not taken, for a reason that an earlier run has reported.
	Held record.State = "held"
	// Halted means that a failure elsewhere in this rollout kept the upgrade from beginning.
	Halted record.State = "halted"
	// Refused means that a person said no, or that nobody answered in time.
	Refused record.State = "refused"
)

// Attempt is one hop in one cluster: plan, gate, stage. Each part is noted before it begins, so that a new pod goes on from there.
type Attempt struct {
	// Number counts the operator's attempts in this rollout, from 1.
	Number      int    `json:"number"`
	Environment string `json:"environment,omitempty"`
	// Cluster is the name of the kubeconfig Secret.
	Cluster string `json:"cluster,omitempty"`
	From    string `json:"from"`
	Version string `json:"version"`
	// Tag is the source's spelling of Version.
	Tag string `json:"tag,omitempty"`
	// Goal is the last hop of the route that this one begins.
	Goal   string `json:"goal"`
	Digest string `json:"digest,omitempty"`
	// ValuesSecret names values that lie over the profile's, in this attempt alone.
	ValuesSecret string `json:"valuesSecret,omitempty"`
	// Proof is nil in the first environment.
	Proof *Proof `json:"proof,omitempty"`
	// Fallback is set if the attempt is the answer to a failed one.
	Fallback *fallback.Fallback `json:"fallback,omitempty"`

	// Plan and Stage are the names of the children, which are their run IDs too.
	Plan        string          `json:"plan,omitempty"`
	Verdict     finding.Verdict `json:"verdict,omitempty"`
	Fingerprint string          `json:"fingerprint,omitempty"`
	// Findings are the blocks and warnings. The run's record has them all.
	Findings    []finding.Finding `json:"findings,omitempty"`
	Review      *Review           `json:"review,omitempty"`
	Approval    *Approval         `json:"approval,omitempty"`
	Stage       string            `json:"stage,omitempty"`
	PullRequest *gitops.Proposal  `json:"pullRequest,omitempty"`
	Replan      *Replan           `json:"replan,omitempty"`

	// State is empty until the attempt has ended.
	State   record.State `json:"state,omitempty"`
	Reason  string       `json:"reason,omitempty"`
	Started time.Time    `json:"started"`
	Ended   time.Time    `json:"ended,omitzero"`
}

// Approval is a request to a person.
type Approval struct {
	Request string    `json:"request"`
	Reasons []string  `json:"reasons"`
	Expires time.Time `json:"expires"`
	Given   time.Time `json:"given,omitzero"`
}

// gated reports whether the attempt rests on evidence or on an approval, which hold for one plan only.
func (a *Attempt) gated() bool { return a.Proof != nil || a.Approval != nil }

// decisive reports whether the attempt was staged or refused.
func (a *Attempt) decisive() bool { return a.Stage != "" || a.State == Refused }

func (a *Attempt) succeeded() bool {
	return slices.Contains([]record.State{record.ServiceVerified, record.Converged, record.UpToDate}, a.State)
}

// failure returns the error that an attempt has ended in, if there is an attempt and it has.
func (a *Attempt) failure() error {
	if a == nil {
		return nil
	}
	text := fmt.Sprintf("%s is %s: %s", a.Version, a.State, a.Reason)
	switch a.State {
	case record.Blocked, Refused:
		return fault.Blocked("%s", text)
	case record.OutcomeUnknown:
		return launch.Unknown(text)
	case record.Failed, record.RolledBack:
		return errors.New(text)
	default:
		return nil
	}
}
