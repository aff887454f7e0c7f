package hook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"belay/internal/kube"
	"belay/internal/profile"
)

// defaultTTL leaves a finished Job's log to be read for a day.
const defaultTTL = 24 * 60 * 60

// RunJobs runs one phase of the profile's lifecycle Jobs in order, and stops at the first that fails.
// A retry waits for a Job that is under way and repeats none, not even a failed one. The error of a Job
// that failed wraps a *Failure, which holds its log.
func RunJobs(ctx context.Context, c *kube.Client, journal Journal, run, phase, namespace string, hooks []profile.Hook, timeout time.Duration) error {
	for _, hook := range hooks {
		e := execution{
			client: c, journal: journal, run: run, event: phase,
			object:  NewJob(hook.Job, hook.Name, run+"/"+phase, namespace),
			timeout: cmp.Or(hook.Timeout.Duration, timeout),
		}
		if err := e.once(ctx); err != nil {
			return fmt.Errorf("%s hook %s (%s): %w", phase, hook.Name, e.ref(), err)
		}
	}
	return nil
}

// NewJob builds a profile's Job. Its name is the same whenever name and occasion are, so that a retry finds it.
func NewJob(job profile.Job, name, occasion, namespace string) *unstructured.Unstructured {
	spec := runtime.DeepCopyJSON(job.Spec)
	setDefault(spec, int64(0), "backoffLimit")
	setDefault(spec, int64(defaultTTL), ttlField)
	setDefault(spec, "Never", "template", "spec", "restartPolicy")
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "batch/v1", "kind": "Job", "spec": spec}}
	sum := sha256.Sum256([]byte(occasion + "/" + name))
	object.SetName(fmt.Sprintf("belay-%s-%x", strings.TrimRight(name[:min(len(name), 36)], "-"), sum[:5]))
	object.SetNamespace(cmp.Or(job.Namespace, namespace))
	return object
}

func setDefault(object map[string]any, value any, path ...string) {
	if set, _, _ := unstructured.NestedFieldNoCopy(object, path...); set == nil {
		// This fails only where the path crosses something that is no mapping, which the API server then reports.
		_ = unstructured.SetNestedField(object, value, path...)
	}
}
