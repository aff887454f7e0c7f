// Package launch starts a rollout's plans and stages and puts its questions to people: on Tekton, on Argo, or with no engine.
package launch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/settings"
)

// The pipelines that a rollout starts, and its own.
const (
	PlanPipeline     = "belay-plan"
	UpgradePipeline  = "belay-upgrade"
	ApprovalPipeline = "belay-approval"
	RolloutPipeline  = "belay-rollout"
	ReviewPipeline   = "belay-review"
	ReplanPipeline   = "belay-replan"
)

// AdvisorAccount runs review and replan. It can reach nothing but what a rollout hands over to them.
const AdvisorAccount = "belay-advisor"

// The labels of what a rollout makes.
const (
	RolloutLabel  = "belay/rollout"
	OperatorLabel = "belay/operator"
	TriggerLabel  = "belay/trigger"
)

// lastWords fits within the time that an engine gives a pod to stop.
const lastWords = 15 * time.Second

// ErrCancelled means that a person stopped the rollout.
var ErrCancelled = errors.New("the rollout was cancelled")

// Unknown is an error that leaves the outcome open, in its own words.
type Unknown string

func (u Unknown) Error() string { return string(u) }
func (Unknown) Unwrap() error   { return kube.ErrOutcomeUnknown }

// Launcher is an engine as a rollout sees it. Every method can be called again after a kill, and then goes on with what exists.
type Launcher interface {
	// Supervise calls work, and ends its context if the rollout is cancelled. It then stops the children in such a way that they roll back.
	Supervise(ctx context.Context, work func(context.Context) error) error
	// Run starts a child unless it exists, and waits until it has ended, its rollback included.
	Run(ctx context.Context, child Child) (Ending, error)
	// Exists reports whether the engine has a child.
	Exists(ctx context.Context, child Child) (bool, error)
	// Ask puts a question unless it is open already, and waits for the answer.
	Ask(ctx context.Context, question Question) (approved bool, err error)
	// Withdraw closes a question.
	Withdraw(ctx context.Context, question Question) error
	// Deadline is when the engine will end the rollout, or zero if it never will.
	Deadline() time.Time
}

// Child is one run of a pipeline.
type Child struct {
	Pipeline string
	Name     string
	Labels   map[string]string
	// Account is the service account, if it is not the parent's.
	Account string
	// Params are by the engines' names. An empty one keeps its default.
	Params map[string]string
}

// Ending is what an engine knows of a child that has ended. The run's record knows better, where there is one.
type Ending struct {
	// State and Error are those of the first step that failed. With no such step, Error is the engine's own word, if it has one.
	State record.State `json:"state"`
	Error string       `json:"error"`
}

// Question is a request for approval.
type Question struct {
	Name   string
	Labels map[string]string
	Title  string
	Text   string
	// Token is the one answer that approves. It names the digest and the plan.
	Token string
}

// Refusal is the answer that refuses.
const Refusal = "no"

// Open returns the launcher for the place where the step runs. The key labels all that this rollout makes.
func Open(ctx context.Context, h home.Home, values settings.Sequence, key string) (Launcher, error) {
	switch {
	case values.PipelineRun != "":
		e, err := openEngine(ctx, h, tekton{}, values.PipelineRun, key)
		if err != nil {
			return nil, err
		}
		return tektonLauncher{e, requests{home: h, key: key, owners: e.owners()}}, nil
	case values.Workflow != "":
		e, err := openEngine(ctx, h, argo{}, values.Workflow, key)
		return argoLauncher{e}, err
	}
	return openLocal(h, key)
}

// endingIn finds a step's result among its last lines of output.
func endingIn(output string) (ending Ending) {
	for _, line := range slices.Backward(strings.Split(output, "\n")) {
		if strings.HasPrefix(line, `{"step":`) && json.Unmarshal([]byte(line), &ending) == nil {
			break
		}
	}
	return ending
}
