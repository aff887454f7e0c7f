package profile

import (
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Hooks are Jobs that run around the steps, one after another, each once per run ID.
type Hooks struct {
	// BeforeBackup runs before the backup is taken.
	BeforeBackup []Hook `json:"beforeBackup,omitempty"`
	// AfterBackup runs once the backup has been read back.
	AfterBackup []Hook `json:"afterBackup,omitempty"`
	// BeforeApply runs before the release is upgraded.
	BeforeApply []Hook `json:"beforeApply,omitempty"`
	// AfterApply runs once the release has converged.
	AfterApply []Hook `json:"afterApply,omitempty"`
	// BeforeRollback runs before anything is undone.
	BeforeRollback []Hook `json:"beforeRollback,omitempty"`
	// AfterRollback runs once the old release is back.
	AfterRollback []Hook `json:"afterRollback,omitempty"`
}

// Hook is one lifecycle Job. If it fails, the run stops.
type Hook struct {
	// Name identifies the hook within its phase: lower-case letters, digits and dashes.
	Name string `json:"name"`
	// Timeout bounds the Job, such as 30m. It defaults to the run's timeout.
	Timeout Duration `json:"timeout,omitzero"`
	// Job is what runs.
	Job Job `json:"job"`
}

// Job is a Kubernetes Job that Belay names, creates and waits for.
type Job struct {
	// Namespace defaults to the release's.
	Namespace string `json:"namespace,omitempty"`
	// Spec is the Job's spec. backoffLimit defaults to 0, and the pod's restartPolicy to Never.
	Spec map[string]any `json:"spec"`
}

// Validate refuses hooks of one phase that could not be told apart.
func (h Hooks) Validate() error {
	for _, phase := range [][]Hook{h.BeforeBackup, h.AfterBackup, h.BeforeApply, h.AfterApply, h.BeforeRollback, h.AfterRollback} {
		taken := map[string]bool{}
		for _, hook := range phase {
			if taken[hook.Name] {
				return fmt.Errorf("two hooks of one phase are named %q", hook.Name)
			}
			taken[hook.Name] = true
		}
	}
	return nil
}

// Validate refuses a hook with no usable name or no Job.
func (h Hook) Validate() error {
	if h.Job.Spec == nil {
		return errors.New("job.spec is missing")
	}
	return validateLabel(h.Name)
}

func validateLabel(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("name %q must be 1 to 63 lower-case letters, digits and dashes", name)
	}
	return nil
}

// Validate refuses a spec with a key that Jobs do not have, or with nothing to run.
func (j Job) Validate() error {
	var spec batchv1.JobSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(j.Spec, &spec, true); err != nil {
		return fmt.Errorf("spec: %w", err)
	}
	pod := spec.Template.Spec
	if len(pod.Containers) == 0 {
		return errors.New("spec.template.spec.containers is empty")
	}
	if pod.RestartPolicy == corev1.RestartPolicyAlways {
		return errors.New("spec.template.spec.restartPolicy must be Never or OnFailure")
	}
	for i, container := range pod.Containers {
		if container.Name == "" || container.Image == "" {
			return fmt.Errorf("spec.template.spec.containers[%d] needs a name and an image", i)
		}
	}
	return nil
}
