package backup

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay/internal/kube"
)

// awaitContainers returns once the pod's containers have all started. A stage's first step runs before the last one's
// image is pulled, and an image that cannot be had must stop the run while the operator is still untouched.
func awaitContainers(ctx context.Context, pods kube.API[corev1.Pod], name string, limit time.Duration) error {
	own, err := pods.Find(ctx, name)
	if apierrors.IsForbidden(err) {
		slog.Warn("This account cannot read its own pod, so the later steps' images may yet fail to start")
		return nil
	}
	if err != nil || own == nil {
		return err
	}
	missing := unstarted(own)
	if missing == "" {
		return nil
	}
	slog.Info("Waiting for " + missing)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err = pods.Await(ctx, kube.Named(name), func(found []*corev1.Pod) (bool, error) {
		for _, own := range found {
			missing = unstarted(own)
		}
		return missing == "", nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", missing, err)
	}
	return nil
}

// unstarted describes a container that has not started, if there is one.
func unstarted(pod *corev1.Pod) string {
	if len(pod.Status.ContainerStatuses) < len(pod.Spec.Containers) {
		return "this pod's containers to start"
	}
	// Until the kubelet's next report, also the containers that run by now are shown as being created.
	missing := ""
	for _, status := range pod.Status.ContainerStatuses {
		if waiting := status.State.Waiting; waiting != nil && (missing == "" || waiting.Message != "") {
			missing = fmt.Sprintf("this pod's container %s, of the image %s, to start (%s)", status.Name, status.Image, waiting.Reason)
		}
	}
	return missing
}
