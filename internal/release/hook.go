package release

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The chart hook events that an upgrade meets.
const (
	PreUpgrade   = "pre-upgrade"
	PostUpgrade  = "post-upgrade"
	PreRollback  = "pre-rollback"
	PostRollback = "post-rollback"
	Test         = "test"
)

// Hook is an object that a chart creates at an event, outside its manifest.
type Hook struct {
	Name   string                     `json:"name"`
	Kind   string                     `json:"kind"`
	Object *unstructured.Unstructured `json:"object"`
	Events []string                   `json:"events"`
	Weight int                        `json:"weight,omitempty"`
	// DeletePolicies holds Helm's words: before-hook-creation, hook-succeeded, hook-failed.
	DeletePolicies []string `json:"deletePolicies,omitempty"`
}

// Replaces reports whether the hook deletes an earlier object of its name, which is Helm's default.
func (h Hook) Replaces() bool {
	return len(h.DeletePolicies) == 0 || slices.Contains(h.DeletePolicies, "before-hook-creation")
}

// Events returns the events before and after the writes of an upgrade, or of a way back.
func Events(back bool) (before, after string) {
	if back {
		return PreRollback, PostRollback
	}
	return PreUpgrade, PostUpgrade
}
