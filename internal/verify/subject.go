// Package verify proves that an operator does its job. Observe and Rehearse note how things stand before
// an upgrade, and Prove blames on the upgrade only what has changed since.
package verify

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/release"
	"belay/internal/workload/pod"
)

const (
	// concurrency bounds the requests that one kind of probe has under way.
	concurrency = 8
	// longestPause bounds the rest after a long attempt, which may have been a mere timeout.
	longestPause = 5 * time.Second
)

// Subject is one version of a release, and the checks that it must pass.
type Subject struct {
	Run, Release, Namespace string
	Objects                 []*unstructured.Unstructured
	// CRDs names the release's CRDs. Those that do not exist are left out.
	CRDs   []string
	Checks []profile.Check
	// Tests holds the chart's hooks. Those of the test event run if a check asks for them.
	Tests   []release.Hook
	Policy  profile.RollingUpdate
	Timeout time.Duration
	// Accept lists the IDs of findings that warn and do not fail.
	Accept []string
	// Returning marks a rollback, where a check that failed before the upgrade is not blamed.
	Returning bool
	// Home and HomeNamespace say where the checks' credential Secrets live.
	Home          *kube.Client
	HomeNamespace string
	// Overheard, if set, holds lists that Observe need not make again.
	Overheard *Overheard
}

// Report is what Prove saw.
type Report struct {
	// Verified says that one of the profile's checks passed, and none failed that the baseline does not excuse.
	Verified bool              `json:"verified"`
	Evidence []string          `json:"evidence,omitempty"`
	Findings []finding.Finding `json:"findings,omitempty"`
	Checks   []Result          `json:"checks,omitempty"`
	// Logs holds the operator's last lines and events after a failure.
	Logs []pod.Log `json:"logs,omitempty"`
}

// Result is the outcome of one of the profile's checks.
type Result struct {
	Name    string  `json:"name"`
	Passed  bool    `json:"passed"`
	Message string  `json:"message"`
	Seconds float64 `json:"seconds"`
}

// Validate refuses checks that cannot be told apart, and CEL that does not compile. It needs no cluster.
func Validate(checks []profile.Check) error {
	names, canaries := map[string]bool{}, map[string]bool{}
	helmTests := 0
	for _, check := range checks {
		if names[check.Name] {
			return fault.BadInput("two checks are named %q", check.Name)
		}
		names[check.Name] = true
		if check.HelmTest != nil {
			if helmTests++; helmTests > 1 {
				return fault.BadInput("check %s: only one check can run the chart's tests", check.Name)
			}
		}
		if check.Canary == nil {
			continue
		}
		ref := kube.RefOf(&unstructured.Unstructured{Object: check.Canary.Object})
		if canaries[ref.Identity()] {
			return fault.BadInput("check %s: another check has the same canary, %s", check.Name, ref)
		}
		canaries[ref.Identity()] = true
		if _, err := compile(check.Canary.Until); err != nil {
			return fault.BadInput("check %s: until: %w", check.Name, err)
		}
	}
	return nil
}

// mark is the value of the labels on what the checks create. It names the release, so a later run clears up after a dead one.
func (s Subject) mark() string {
	sum := sha256.Sum256([]byte(s.Namespace + "/" + s.Release))
	return fmt.Sprintf("%x", sum[:10])
}

// within repeats attempt, for things that cannot be watched, until it succeeds or the limit has passed. It lets an
// attempt run to its end, so that the error names the fault and not the deadline.
func within(ctx context.Context, limit time.Duration, attempt func(context.Context) error) error {
	deadline := time.Now().Add(limit)
	return retryUntil(ctx, func() time.Time { return deadline }, attempt)
}

// retryUntil is within for a deadline that an attempt may move.
func retryUntil(ctx context.Context, deadline func() time.Time, attempt func(context.Context) error) error {
	for pause := 50 * time.Millisecond; ; pause = min(pause+pause/4, 2*time.Second) {
		began := time.Now()
		err := attempt(ctx)
		if err == nil || errors.Is(err, fault.ErrBadInput) || time.Now().After(deadline()) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(max(pause, time.Since(began)), longestPause, time.Until(deadline()))):
		}
	}
}
