// Package crd changes CustomResourceDefinitions, and migrates their stored objects, without losing a value.
//
// An upgrade goes Expand, Handover, Contract, and a rollback from any point of that goes Retreat, Restore.
// Each call decides from what the cluster shows, so it can be killed and made again. None deletes a CRD.
package crd

import (
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/finding"
)

// CRD is a CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

// Transition is the change of a release's CRDs in one run.
type Transition struct {
	// Before holds the live CRDs as the plan saw them, status and managedFields included. A target without one is new.
	Before []CRD `json:"before,omitempty"`
	// Target holds the CRDs as the release ships them. No other CRD is touched.
	Target []CRD `json:"target,omitempty"`
	// Run is the ID with which changed CRDs are annotated.
	Run string `json:"run,omitempty"`
	// FieldManager is the manager under which the release's own tool writes.
	FieldManager string `json:"fieldManager,omitempty"`
	// ServerSide is true if that tool uses server-side apply.
	ServerSide bool `json:"serverSide,omitempty"`
	// Accept holds the IDs of the findings that the user accepts. No other value is ever dropped.
	Accept []string `json:"accept,omitempty"`
	// Returning is true if the target is an earlier release. The status fields that it lacks are then dropped, as in a rollback.
	Returning bool `json:"returning,omitempty"`
	// Concurrency is the most requests for objects in flight at once.
	Concurrency int `json:"concurrency,omitempty"`
	// Timeout is the longest single wait.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Report says what a call found and left.
type Report struct {
	CRDs     []Facts           `json:"crds"`
	Findings []finding.Finding `json:"findings,omitempty"`
}

// Facts describes one CRD as it was last seen, and what this call did to it.
type Facts struct {
	Name           string   `json:"name"`
	Created        bool     `json:"created,omitempty"`
	Changed        bool     `json:"changed,omitempty"`
	Served         []string `json:"served"`
	Storage        string   `json:"storage"`
	StoredVersions []string `json:"storedVersions"`
	// Rewritten counts the objects that were sent to be stored again.
	Rewritten int `json:"rewritten,omitempty"`
}

// Unserved returns the kinds that are served before the transition and not after it.
func Unserved(t Transition) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for i := range t.Target {
		before := t.before(t.Target[i].Name)
		if before == nil {
			continue
		}
		for _, version := range Served(before) {
			if !Serves(&t.Target[i], version) {
				kinds = append(kinds, schema.GroupVersionKind{Group: before.Spec.Group, Version: version, Kind: before.Spec.Names.Kind})
			}
		}
	}
	return kinds
}

func (t Transition) before(name string) *CRD {
	for i := range t.Before {
		if t.Before[i].Name == name {
			return &t.Before[i]
		}
	}
	return nil
}
