// Package profile reads an operator's profile: what to upgrade, from where, and how to prove that it works.
package profile

// Profile describes one operator. Every key is optional.
type Profile struct {
	// Release is the name of the installed release.
	Release string `json:"release,omitempty"`
	// Namespace is the release's namespace.
	Namespace string `json:"namespace,omitempty"`
	// Chart is oci://host/path/name, https://repository/name, or a local folder or archive.
	Chart string `json:"chart,omitempty"`
	// Manifests takes the place of Chart for an operator that ships as plain YAML or as a kustomization.
	Manifests string `json:"manifests,omitempty"`
	// Version is a version or a constraint. Empty means the newest stable one within the installed major version.
	Version string `json:"version,omitempty"`
	// PlainHTTP allows a registry without TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// Values lie over the values that the release already has. A null removes a key.
	Values map[string]any `json:"values,omitempty"`
	// Accept lists the IDs of findings that are accepted in every run.
	Accept []string `json:"accept,omitempty"`
	// Replace lists workloads and bindings, as Kind/name, that may be deleted and made again when an immutable field changes.
	Replace []string `json:"replace,omitempty"`
	// Checks prove independently that the operator works.
	Checks []Check `json:"checks,omitempty"`
	// Hooks are Jobs that run before and after backup, apply and rollback.
	Hooks Hooks `json:"hooks,omitzero"`
	// RollingUpdate sets how the operator's workloads roll.
	RollingUpdate RollingUpdate `json:"rollingUpdate,omitzero"`
	// Backup sets where backups go and how many are kept.
	Backup Backup `json:"backup,omitzero"`
}
