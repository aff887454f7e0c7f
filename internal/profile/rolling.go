package profile

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// RollingUpdate sets how the operator's workloads roll, and when Belay gives a rollout up.
type RollingUpdate struct {
	// MaxSurge is how many extra pods a Deployment or DaemonSet may run during the rollout: a number or a percentage.
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// MaxUnavailable is how many of its pods may be missing during the rollout: a number or a percentage.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// MinReady fails the upgrade when a workload falls under this many ready pods, or under all that it has if that is fewer.
	MinReady int32 `json:"minReady,omitempty"`
	// Workloads limits maxSurge, maxUnavailable and minReady to the workloads of these names. Empty means all.
	Workloads []string `json:"workloads,omitempty"`
	// Crashes is how often a container must have exited for its pod to count as crashing. Default 3.
	Crashes int32 `json:"crashes,omitempty"`
	// CrashingPods is how many crashing new pods of one workload fail the upgrade. Default 1.
	CrashingPods int32 `json:"crashingPods,omitempty"`
}

// Covers reports whether the surge, the unavailability and the minimum apply to the named workload.
func (r RollingUpdate) Covers(name string) bool {
	return len(r.Workloads) == 0 || slices.Contains(r.Workloads, name)
}

// Validate refuses settings with which Kubernetes could not roll a workload.
func (r RollingUpdate) Validate() error {
	surge, err := ofHundred("maxSurge", r.MaxSurge)
	if err != nil {
		return err
	}
	unavailable, err := ofHundred("maxUnavailable", r.MaxUnavailable)
	switch {
	case err != nil:
		return err
	case surge == 0 && unavailable == 0:
		return errors.New("maxSurge and maxUnavailable cannot both be 0, or no pod could be replaced")
	case unavailable > 100 && r.MaxUnavailable.Type == intstr.String:
		return errors.New("maxUnavailable cannot be over 100%")
	case r.MinReady < 0 || r.Crashes < 0 || r.CrashingPods < 0:
		return errors.New("minReady, crashes and crashingPods cannot be negative")
	}
	return nil
}

// ofHundred returns the amount for 100 pods, or -1 if it is not set.
func ofHundred(key string, amount *intstr.IntOrString) (int, error) {
	if amount == nil {
		return -1, nil
	}
	pods, err := intstr.GetScaledValueFromIntOrPercent(amount, 100, true)
	if err != nil || pods < 0 {
		return 0, fmt.Errorf("%s is %q: use a number such as 1, or a percentage such as 25%%", key, amount.String())
	}
	return pods, nil
}
