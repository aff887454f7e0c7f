// Package profile reads an operator's profile: what to upgrade, from where, and how to prove that it works.
package profile

//go:generate go run belay/hack/schema ../../docs/profile.schema.json

// Profile describes one operator. Every key is optional.
type Profile struct {
	// Release is the name of the installed release.
	Release string `json:"release,omitempty"`
	// Namespace is the release's namespace.
	Namespace string `json:"namespace,omitempty"`
	// Chart is oci://host/path/name, https://repository/name, or a local folder or archive.
	Chart string `json:"chart,omitempty"`
	// Manifests takes the place of Chart for an operator that ships as plain YAML or as a kustomization.
	// It is a file, a folder, a URL or https://host/repository//path?ref={version}, or a list of these.
	// {version} stands for a release's tag, and {number} for its bare version number.
	Manifests string `json:"manifests,omitempty" lines:"true"`
	// Kustomize is a kustomization that is laid over Manifests: patches, images, labels and the like.
	Kustomize map[string]any `json:"kustomize,omitempty"`
	// Secret names the Secret with the login and private CA for Chart or Manifests.
	Secret string `json:"secret,omitempty"`
	// Releases says where release notes, and the versions of Manifests, are published.
	Releases Releases `json:"releases,omitzero"`
	// Version is a version or a constraint. Empty means the newest stable one within the installed major version.
	Version string `json:"version,omitempty"`
	// Hops is minor, to pass through each minor version (the default), or direct, to go straight to the target.
	Hops Hops `json:"hops,omitempty" enum:"minor,direct"`
	// Stops are versions, such as 1.18 or 1.18.3, that no upgrade may jump over.
	Stops []string `json:"stops,omitempty"`
	// Skip lists versions or constraints that are never chosen, unless Version names one exactly.
	Skip []string `json:"skip,omitempty"`
	// MinimumAge is how long ago a version must have been published to be chosen, such as 72h or 7d.
	MinimumAge Duration `json:"minimumAge,omitzero"`
	// PlainHTTP allows a registry without TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// Values lie over the values that the release already has. A null removes a key.
	Values map[string]any `json:"values,omitempty"`
	// Accept lists the IDs of findings that are accepted in every run.
	Accept []string `json:"accept,omitempty"`
	// Checks prove independently that the operator works.
	Checks []Check `json:"checks,omitempty"`
	// Hooks are Jobs that run before and after backup, apply and rollback.
	Hooks Hooks `json:"hooks,omitzero"`
	// RollingUpdate sets how the operator's workloads roll.
	RollingUpdate RollingUpdate `json:"rollingUpdate,omitzero"`
	// Environments are upgraded in this order by a rollout. With none, it upgrades the cluster that Belay runs in.
	Environments []Environment `json:"environments,omitempty"`
	// Dependencies are the operators that this one needs.
	Dependencies []Dependency `json:"dependencies,omitempty"`
	// Manual keeps schedules and events from upgrading this operator.
	Manual bool `json:"manual,omitempty"`
	// GitOps names the file in a Git repository that holds the version, where Flux or Argo CD owns the last environment's release.
	GitOps GitOps `json:"gitops,omitzero"`
	// Agent sets how risky upgrades are reviewed, and what follows a failed one.
	Agent Agent `json:"agent,omitzero"`
	// Notify names a webhook that hears how runs end.
	Notify Notify `json:"notify,omitzero"`
	// Backup sets where backups go and how many are kept.
	Backup Backup `json:"backup,omitzero"`
}
