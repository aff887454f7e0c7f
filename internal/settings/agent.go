package settings

import (
	"reflect"
	"time"
)

var consultation = reflect.TypeFor[Consultation]()

// The steps that advise on a run, and change nothing.
var (
	Review = Step{"review", "Read the release notes of a planned upgrade against what this cluster uses.", consultation}
	Replan = Step{"replan", "Name the cause of a failed or blocked run, and propose fallbacks in order.", consultation}
)

// Consultation holds the settings of review and replan.
type Consultation struct {
	Run       string `env:"BELAY_RUN" help:"The ID of the plan or stage to look at."`
	Operator  string `env:"BELAY_OPERATOR" help:"The name of the ConfigMap that holds the operator's profile. Empty: the profile that the run was begun with."`
	Profile   string `env:"BELAY_PROFILE" engine:"-" help:"The operator's profile, as a file."`
	Release   string `env:"BELAY_RELEASE" help:"The name of the release, if the run covers several."`
	Namespace string `env:"BELAY_NAMESPACE" help:"The release's namespace, if the run covers several."`

	Timeout time.Duration `env:"BELAY_TIMEOUT, default=10m" help:"The longest single wait."`

	Environment      string `env:"BELAY_ENVIRONMENT" help:"The profile's environment in which the run was made."`
	KubeconfigSecret string `env:"BELAY_KUBECONFIG_SECRET" help:"The Secret whose kubeconfig key leads to the run's cluster. Empty: the cluster that the step runs in."`
	Briefing         string `env:"BELAY_BRIEFING" help:"Set by a rollout: the name of what it has handed over in belay-advice. The step then reads nothing else."`
	HomeNamespace    string `env:"BELAY_HOME_NAMESPACE, default=belay" engine:"-" help:"The namespace of profiles and of the Secrets that they name."`
	RecordNamespace  string `env:"BELAY_RECORD_NAMESPACE" engine:"-" help:"The namespace of the run's record. Empty: belay, and then belay-readonly."`
	Results          string `env:"BELAY_RESULTS" engine:"-" help:"A folder in which to write the files state, verdict, version and digest, for an engine to show."`
}

// The namespaces that review and replan can write to, in the cluster where they run.
const (
	// AdviceNamespace is where a rollout briefs them, and collects their advice.
	AdviceNamespace = "belay-advice"
	// ReadOnlyNamespace holds read-only plans, and the advice that a person has asked for.
	ReadOnlyNamespace = readOnlyNamespace
)

// Stage returns the settings with which to reach the run.
func (c Consultation) Stage() Stage {
	return Stage{
		Run: c.Run, Operator: c.Operator, Profile: c.Profile, Release: c.Release, Namespace: c.Namespace, GivenTimeout: &c.Timeout, Concurrency: 8,
		Environment: c.Environment, KubeconfigSecret: c.KubeconfigSecret, HomeNamespace: c.HomeNamespace, RecordNamespace: c.RecordNamespace,
	}
}
