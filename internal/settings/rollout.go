package settings

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"belay/internal/fault"
)

// Rollout is the step that sequences stages.
var Rollout = Step{"rollout", "Carry operators through all their hops and environments, by starting plans and stages and waiting for them.", reflect.TypeFor[Sequence]()}

// What can start a rollout.
const (
	ByPerson   = "person"
	BySchedule = "schedule"
	ByEvent    = "event"
)

// Sequence holds the settings of a rollout.
type Sequence struct {
	Run        string   `env:"BELAY_RUN" help:"The durable ID of this operation. The same ID resumes, and never repeats work."`
	Operators  []string `env:"BELAY_OPERATOR" help:"The names of the operators' profiles, comma-separated. Empty: every ConfigMap with the key profile.yaml."`
	Profile    string   `env:"BELAY_PROFILE" engine:"-" help:"One operator's profile, as a file, for a rollout without an engine."`
	Repository string   `env:"BELAY_REPOSITORY" help:"Take only the operators whose releases are published in this GitHub repository, as owner/name."`
	Version    string   `env:"BELAY_VERSION" help:"A version or a constraint for the one operator, in place of its profile's."`
	Until      string   `env:"BELAY_UNTIL" help:"The last environment to upgrade. Empty: all of them."`
	Accept     []string `env:"BELAY_ACCEPT" help:"The IDs of the findings that you accept, comma-separated."`
	Trigger    string   `env:"BELAY_TRIGGER, default=person" enum:"person,schedule,event" help:"What started the rollout. Only a person tries again a version that failed or was refused."`
	Parallel   int      `env:"BELAY_PARALLEL, default=4" help:"The most plans and stages that run at once."`

	// These are handed on as text, so that one that is not set differs from zero.
	Timeout string `env:"BELAY_TIMEOUT" help:"The longest single wait in a stage, soak excluded. Empty: the environment's, or else the stage's default."`
	Soak    string `env:"BELAY_SOAK" help:"How long each upgraded operator is watched. Empty: the environment's, or else the stage's default."`

	PipelineRun   string `env:"BELAY_PIPELINERUN" engine:"-" help:"The Tekton PipelineRun that this step is part of. Plans and stages are then PipelineRuns too."`
	Workflow      string `env:"BELAY_WORKFLOW" engine:"-" help:"The Argo Workflow that this step is part of. With neither, plans and stages are the binaries beside this one."`
	Submit        bool   `env:"BELAY_SUBMIT" engine:"-" help:"Only start belay-rollout on Tekton, with these settings. Tekton has no schedule of its own, so a CronJob does this."`
	HomeNamespace string `env:"BELAY_HOME_NAMESPACE, default=belay" engine:"-" help:"The namespace of profiles and of the Secrets that they name."`
	Results       string `env:"BELAY_RESULTS" engine:"-" help:"A folder in which to write the files state, verdict, version and digest, for an engine to show."`
}

// Tidy refuses values that make no sense.
func (s Sequence) Tidy() (Sequence, error) {
	s.Operators, s.Accept = slices.Compact(slices.Sorted(slices.Values(Listed(s.Operators)))), Listed(s.Accept)
	switch {
	case s.Run == "":
		return s, fault.BadInput("BELAY_RUN is not set: give the rollout an ID, with which it can be resumed")
	case !slices.Contains([]string{ByPerson, BySchedule, ByEvent}, s.Trigger):
		return s, fault.BadInput("BELAY_TRIGGER must be person, schedule or event")
	case s.Trigger == ByEvent && s.Repository == "" && len(s.Operators) == 0:
		return s, fault.BadInput("an event must name a repository or an operator")
	case s.Parallel < 1:
		return s, fault.BadInput("BELAY_PARALLEL must be at least 1")
	case s.Profile != "" && len(s.Operators) > 0:
		return s, fault.BadInput("set BELAY_OPERATOR or BELAY_PROFILE, not both")
	case s.Profile != "" && (s.PipelineRun != "" || s.Workflow != "" || s.Submit):
		return s, fault.BadInput("an engine's pods cannot read BELAY_PROFILE: put the profile in a ConfigMap, and name it in BELAY_OPERATOR")
	case s.Version != "" && s.Profile == "" && len(s.Operators) != 1:
		return s, fault.BadInput("BELAY_VERSION needs exactly one operator")
	}
	if timeout, err := time.ParseDuration(cmp.Or(s.Timeout, "1s")); err != nil || timeout <= 0 {
		return s, fault.BadInput("BELAY_TIMEOUT must be a duration longer than zero, such as 10m")
	}
	if soak, err := time.ParseDuration(cmp.Or(s.Soak, "0s")); err != nil || soak < 0 {
		return s, fault.BadInput("BELAY_SOAK must be a duration, such as 150s")
	}
	return s, nil
}

// Stage returns the settings with which the rollout sees a cluster as its stages will.
func (s Sequence) Stage() Stage {
	return Stage{Run: s.Run, Version: s.Version, Accept: s.Accept, HomeNamespace: s.HomeNamespace, RecordNamespace: defaultNamespace}
}
