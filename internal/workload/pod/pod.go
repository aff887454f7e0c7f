// Package pod reads what a pod's status proves, and gathers its last words.
package pod

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// pullPatience lets the kubelet try a pull three times before a fault that may pass counts as lasting.
const pullPatience = time.Minute

var noSuchImage = regexp.MustCompile(`(?i)\bnot found|NotFound|manifest unknown|name unknown|does not exist|no match for platform|no matching manifest`)

// Ready reports whether the pod takes traffic.
func Ready(p *corev1.Pod) bool {
	return p.DeletionTimestamp == nil && condition(p, corev1.PodReady).Status == corev1.ConditionTrue
}

// Finished reports whether the pod has ended for good.
func Finished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// UnreadySince returns when a pod that is not ready last was, or else when it was created.
func UnreadySince(p *corev1.Pod) time.Time {
	return cmp.Or(condition(p, corev1.PodReady).LastTransitionTime, p.CreationTimestamp).Time
}

// Node names the pod's node. A DaemonSet's pod names it by affinity until it is scheduled.
func Node(p *corev1.Pod) string {
	affinity := p.Spec.Affinity
	if p.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return p.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == "metadata.name" && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// Restarts sums the restarts of the pod's containers.
func Restarts(p *corev1.Pod) (restarts int32) {
	for _, container := range containers(p) {
		restarts += container.RestartCount
	}
	return restarts
}

// Crashes returns how often the worst container has exited, among those that are not ready now.
func Crashes(p *corev1.Pod) (crashes int32) {
	for _, container := range containers(p) {
		if container.Ready {
			continue
		}
		exits := container.RestartCount
		// The count of restarts leaves out the exit that the container has not come back from.
		if container.State.Terminated != nil || container.State.Waiting != nil && container.LastTerminationState.Terminated != nil {
			exits++
		}
		crashes = max(crashes, exits)
	}
	return crashes
}

// Unpullable returns why one of the pod's images cannot be had, or nil while the pull may yet succeed.
func Unpullable(p *corev1.Pod, now time.Time) error {
	for _, container := range containers(p) {
		waiting := container.State.Waiting
		if waiting == nil {
			continue
		}
		hopeless := waiting.Reason == "InvalidImageName" || waiting.Reason == "ErrImageNeverPull"
		if waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff" {
			hopeless = noSuchImage.MatchString(waiting.Message) || p.Status.StartTime != nil && now.Sub(p.Status.StartTime.Time) > pullPatience
		}
		if hopeless {
			return fmt.Errorf("pod %s cannot pull image %s: %s", p.Name, container.Image, cmp.Or(waiting.Message, waiting.Reason))
		}
	}
	return nil
}

// Describe says in a few words where the pod stands.
func Describe(p *corev1.Pod) string {
	if p.DeletionTimestamp != nil {
		return "terminating"
	}
	if scheduled := condition(p, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return "not scheduled: " + scheduled.Message
	}
	var troubles []string
	for _, container := range containers(p) {
		if trouble := describeContainer(container); trouble != "" {
			troubles = append(troubles, "container "+container.Name+" "+trouble)
		}
	}
	if len(troubles) == 0 && Ready(p) {
		return "ready"
	}
	return cmp.Or(strings.Join(troubles, "; "), p.Status.Message, strings.ToLower(string(p.Status.Phase)))
}

func describeContainer(container corev1.ContainerStatus) string {
	exit := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
	switch waiting := container.State.Waiting; {
	case container.Ready && container.RestartCount == 0:
		return ""
	case exit != nil:
		return fmt.Sprintf("exited with status %d (%s), restarts: %d", exit.ExitCode, exit.Reason, container.RestartCount)
	case waiting != nil:
		return strings.TrimSpace(fmt.Sprintf("is waiting (%s) %s", waiting.Reason, waiting.Message))
	}
	return "runs but is not ready"
}

func containers(p *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

func condition(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
