package release

import (
	"encoding/json"
	"fmt"
)

// Status is Helm's word for the state of a revision.
type Status string

// The statuses that Belay reads or writes.
const (
	Deployed        Status = "deployed"
	Superseded      Status = "superseded"
	Failed          Status = "failed"
	PendingInstall  Status = "pending-install"
	PendingUpgrade  Status = "pending-upgrade"
	PendingRollback Status = "pending-rollback"
	Uninstalling    Status = "uninstalling"
	Uninstalled     Status = "uninstalled"
)

// Pending reports whether an operation has begun and not ended.
func (s Status) Pending() bool {
	return s == PendingInstall || s == PendingUpgrade || s == PendingRollback
}

// ServerSideApply is the apply method that Helm 4 records. Helm 3 records none and patches client-side.
const ServerSideApply = "ssa"

// Revision is one version of a release, in the JSON shape that both Helm 3 and Helm 4 store.
type Revision struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Number    int    `json:"version"`
	Info      Info   `json:"info"`
	// Chart is Helm's own encoding of the chart. For plain manifests it holds only metadata.
	Chart       json.RawMessage `json:"chart,omitempty"`
	Values      map[string]any  `json:"config,omitempty"`
	Manifest    string          `json:"manifest,omitempty"`
	Hooks       []StoredHook    `json:"hooks,omitempty"`
	ApplyMethod string          `json:"apply_method,omitempty"`
}

// Info is what `helm history` and `helm status` show.
type Info struct {
	FirstDeployed string `json:"first_deployed,omitempty"`
	LastDeployed  string `json:"last_deployed,omitempty"`
	Description   string `json:"description,omitempty"`
	Status        Status `json:"status,omitempty"`
	Notes         string `json:"notes,omitempty"`
	// RollbackRevision is the revision that a rollback returned to. Helm 3 ignores it.
	RollbackRevision int `json:"rollback_revision,omitempty"`
}

// StoredHook is a hook as Helm stores it.
type StoredHook struct {
	Name              string   `json:"name,omitempty"`
	Kind              string   `json:"kind,omitempty"`
	Path              string   `json:"path,omitempty"`
	Manifest          string   `json:"manifest,omitempty"`
	Events            []string `json:"events,omitempty"`
	Weight            int      `json:"weight,omitempty"`
	DeletePolicies    []string `json:"delete_policies,omitempty"`
	OutputLogPolicies []string `json:"output_log_policies,omitempty"`
}

// Metadata identifies a chart, or a version of plain manifests.
type Metadata struct {
	Name       string `json:"name,omitempty"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion,omitempty"`
}

type chartHead struct {
	Metadata Metadata `json:"metadata"`
}

// Metadata returns the name and versions of what the revision installs.
func (r *Revision) Metadata() (Metadata, error) {
	var head chartHead
	if err := json.Unmarshal(r.Chart, &head); err != nil {
		return Metadata{}, fmt.Errorf("revision %d of %s has no readable chart: %w", r.Number, r.Name, err)
	}
	return head.Metadata, nil
}

// OfManifests returns the revision that stands for one version of plain manifests.
func OfManifests(id ID, version, manifest string) (*Revision, error) {
	chart, err := json.Marshal(chartHead{Metadata{Name: id.Name, Version: version, AppVersion: version}})
	return &Revision{Name: id.Name, Namespace: id.Namespace, Chart: chart, Manifest: manifest, ApplyMethod: ServerSideApply}, err
}

// Following returns the revision as the pending successor of another, under the given number.
func (r *Revision) Following(previous *Revision, number int, back bool) Revision {
	next := *r
	next.Number, next.ApplyMethod = number, previous.ApplyMethod
	next.Info = Info{FirstDeployed: previous.Info.FirstDeployed, Notes: r.Info.Notes, Status: PendingUpgrade, Description: "Preparing upgrade"}
	if back {
		next.Info.Status, next.Info.Description, next.Info.RollbackRevision = PendingRollback, "Preparing rollback", r.Number
	}
	return next
}
