// Package settings declares each step's settings once. The help text, both engines' YAML and the reference page come from here.
//
// A field's tags are env (go-envconfig's name and options), help, and enum (comma-separated choices).
// The option `engine:"-"` keeps a setting from being an engine parameter.
// A setting that a profile can give too has no default, so that one which is not set differs from false or zero.
package settings

import "time"

// Stage holds the settings of the steps of a stage. They share one environment, so they share one struct;
// the steps tag names the steps that read a setting, and without it all do.
type Stage struct {
	Run       string `env:"BELAY_RUN" help:"The durable ID of this operation. The same ID resumes, and never repeats work."`
	Operator  string `env:"BELAY_OPERATOR" help:"The name of the ConfigMap that holds the operator's profile."`
	Profile   string `env:"BELAY_PROFILE" engine:"-" help:"The operator's profile, as a file."`
	Release   string `env:"BELAY_RELEASE" help:"The name of the installed release."`
	Namespace string `env:"BELAY_NAMESPACE" help:"The release's namespace."`

	Chart     string `env:"BELAY_CHART" steps:"detect" help:"The chart: oci://host/path/name, https://repository/name, or a local folder or archive."`
	Manifests string `env:"BELAY_MANIFESTS" steps:"detect" help:"Plain manifests or a kustomization, in place of a chart: a URL, file or folder, where {version} stands for the version."`
	Version   string `env:"BELAY_VERSION" steps:"detect" help:"A version or a constraint. Empty: the next hop towards the newest stable version within the installed major version."`
	Digest    string `env:"BELAY_DIGEST" steps:"detect" help:"Refuse a target whose bytes do not have this digest."`
	PlainHTTP *bool  `env:"BELAY_PLAIN_HTTP, noinit" steps:"detect,plan" help:"true allows a registry without TLS, and false forbids one. Empty: as the profile says, or else false."`

	Accept       []string `env:"BELAY_ACCEPT" steps:"detect,plan,crd-migrate,smoke-test,rollback" help:"The IDs of the findings that you accept, comma-separated."`
	ApprovedPlan string   `env:"BELAY_APPROVED_PLAN" steps:"plan" help:"Refuse to go on unless the plan has this fingerprint."`
	PlanOnly     bool     `env:"BELAY_PLAN_ONLY" steps:"detect,plan" help:"Only plan: wait for no other run, settle none, and end after plan."`
	ReadOnly     bool     `env:"BELAY_READ_ONLY" steps:"detect,plan" help:"Plan without write rights: skip the server-side dry runs and list them. Implies plan-only."`

	CRDs        []string `env:"BELAY_CRDS" steps:"backup,crd-migrate" help:"Work on these CRDs alone, with no release. Comma-separated."`
	Concurrency int      `env:"BELAY_CONCURRENCY, default=32" steps:"plan,backup,crd-migrate,smoke-test,promote,rollback" help:"The most requests in flight at once."`

	Undo     string `env:"BELAY_UNDO" steps:"rollback" help:"The ID of an earlier run to undo, or last. Empty: undo only what this run wrote."`
	Recreate bool   `env:"BELAY_RECREATE" steps:"rollback" help:"Also create again the custom resources that were deleted since the backup."`

	GivenTimeout *time.Duration `env:"BELAY_TIMEOUT, noinit" help:"The longest single wait, soak excluded. Empty: the environment's, or else 10m."`
	GivenSoak    *time.Duration `env:"BELAY_SOAK, noinit" steps:"detect,smoke-test" help:"How long the upgraded operator is watched. Empty: the environment's, or else 150s."`
	SettleAfter  time.Duration  `env:"BELAY_SETTLE_AFTER, default=5m" engine:"-" help:"How long an unfinished run must be idle before another settles it."`

	Environment      string `env:"BELAY_ENVIRONMENT" help:"The profile's environment, whose values and checks apply."`
	KubeconfigSecret string `env:"BELAY_KUBECONFIG_SECRET" help:"The Secret whose kubeconfig key leads to the cluster to upgrade. Empty: the cluster that the step runs in."`
	ValuesSecret     string `env:"BELAY_VALUES_SECRET" help:"A Secret whose values.yaml key lies over the profile's values."`
	HomeNamespace    string `env:"BELAY_HOME_NAMESPACE, default=belay" engine:"-" help:"The namespace of profiles and of the Secrets that they name."`
	Pod              string `env:"BELAY_POD" steps:"backup" engine:"-" help:"The pod that the step runs in, in the home namespace. The run goes on once all of its containers have started."`
	RecordNamespace  string `env:"BELAY_RECORD_NAMESPACE" engine:"-" help:"The namespace, in the upgraded cluster, of run records, Leases and backups. Empty: belay, or belay-readonly for a read-only plan."`
	Results          string `env:"BELAY_RESULTS" engine:"-" help:"A folder in which to write the files state, verdict, version and digest, for an engine to show."`

	// Timeout and Soak are the ones in force. Tidy and In set them.
	Timeout, Soak time.Duration
}

// ResultNames are the files written to the Results folder. Each exists from a step's start.
var ResultNames = []string{"state", "verdict", "version", "digest"}
