package verify

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/kube"
)

// health is what a custom resource's status says, read by the common conventions. One that follows none is unknown.
type health int

const (
	unknown health = iota
	healthy
	unhealthy
	// ended is a task that is over, such as a backup. It cannot recover, and its outcome says nothing about the operator.
	ended
)

var (
	goodConditions = []string{"Ready", "Available", "Healthy", "Reconciled", "Synced"}
	badConditions  = []string{"NotReady", "Degraded", "Failed", "Error", "Stalled"}
	goodWords      = []string{"ready", "running", "healthy", "available", "active", "green", "ok"}
	badWords       = []string{"notready", "failed", "failure", "error", "degraded", "unhealthy", "unavailable", "red"}
	endFields      = []string{"completionTime", "completionTimestamp", "completedAt", "finishedAt", "failureTime", "stoppedAt"}
)

// customResource leaves the spec undecoded.
type customResource struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            any `json:"status"`
}

// healthOf also returns the sign that it went by.
func healthOf(r *customResource) (health, string) {
	status, _ := r.Status.(map[string]any)
	if slices.ContainsFunc(endFields, func(field string) bool { return status[field] != nil && status[field] != "" }) {
		return ended, ""
	}
	verdict := unknown
	conditions, _ := status["conditions"].([]any)
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		kind, _ := condition["type"].(string)
		state, _ := condition["status"].(string)
		reason, _ := condition["reason"].(string)
		good := slices.Contains(goodConditions, kind)
		if good && state != "True" || slices.Contains(badConditions, kind) && state == "True" {
			return unhealthy, fmt.Sprintf("%s is %s (%s)", kind, state, cmp.Or(reason, "no reason given"))
		}
		if good {
			verdict = healthy
		}
	}
	for _, field := range []string{"phase", "state", "health"} {
		switch word, _ := status[field].(string); {
		case slices.Contains(badWords, strings.ToLower(word)):
			return unhealthy, field + " is " + word
		case slices.Contains(goodWords, strings.ToLower(word)):
			verdict = healthy
		}
	}
	if ready, set := status["ready"].(bool); set && !ready {
		return unhealthy, "ready is false"
	} else if set {
		verdict = healthy
	}
	return verdict, ""
}

// editedSince reports whether someone changed the spec after that time, other than the operator and the upgrade itself.
func editedSince(r *customResource, since time.Time) bool {
	owns := func(entry metav1.ManagedFieldsEntry, field string) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
	}
	notUsers := []string{"helm", kube.FieldManager}
	for _, entry := range r.ManagedFields {
		if owns(entry, "status") {
			notUsers = append(notUsers, entry.Manager)
		}
	}
	return slices.ContainsFunc(r.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Time != nil && entry.Time.After(since) && owns(entry, "spec") && !slices.Contains(notUsers, entry.Manager)
	})
}
