package pod

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
)

// Evidence is kept in the run record, so all of it is bounded.
const (
	maxPods      = 3
	maxEvents    = 8
	tailLines    = "30"
	maxLineBytes = 500
	gatherTime   = 10 * time.Second
)

// Log is what one pod last showed.
type Log struct {
	Pod    string   `json:"pod"`
	Status string   `json:"status"`
	Lines  []string `json:"lines,omitempty"`
	Events []string `json:"events,omitempty"`
}

// String sets the log out for people.
func (l Log) String() string {
	return strings.Join(slices.Concat([]string{"pod " + l.Pod + ": " + l.Status}, l.Events, l.Lines), "\n  ")
}

// Explain gathers the last log lines and events of the first few pods. It works after ctx has ended, and leaves out
// what it cannot get, since it only ever adds to another error.
func Explain(ctx context.Context, c *kube.Client, pods []*corev1.Pod) []Log {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), gatherTime)
	defer cancel()
	c = c.WithPatience(0)
	var logs []Log
	for _, p := range pods[:min(len(pods), maxPods)] {
		log := Log{Pod: p.Namespace + "/" + p.Name, Status: Describe(p), Events: Warnings(ctx, c, p.Namespace, p.UID)}
		for _, container := range containers(p) {
			if !container.Ready || container.RestartCount > 0 {
				log.Lines = append(log.Lines, tail(ctx, c, p, container)...)
			}
		}
		if log.Lines == nil && len(p.Status.ContainerStatuses) > 0 {
			log.Lines = tail(ctx, c, p, p.Status.ContainerStatuses[0])
		}
		logs = append(logs, log)
	}
	return logs
}

// Warnings returns the latest warning events about an object, or none if they cannot be read.
func Warnings(ctx context.Context, c *kube.Client, namespace string, object types.UID) []string {
	events, _ := kube.For[corev1.Event](c, kube.Events, namespace).List(ctx, kube.Selection{Fields: "type=Warning,involvedObject.uid=" + string(object)})
	slices.SortFunc(events, func(a, b *corev1.Event) int {
		return cmp.Or(lastSeen(a).Compare(lastSeen(b)), cmp.Compare(a.Name, b.Name))
	})
	var lines []string
	for _, event := range events[max(0, len(events)-maxEvents):] {
		lines = append(lines, clip(event.Reason+": "+event.Message))
	}
	return lines
}

// lastSeen also reads events of the newer API, such as the scheduler's, which leave lastTimestamp empty.
func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}

func tail(ctx context.Context, c *kube.Client, p *corev1.Pod, container corev1.ContainerStatus) []string {
	query := url.Values{"container": {container.Name}, "tailLines": {tailLines}, "limitBytes": {"1000000"}}
	// The cause of a crash is in the log of the instance that crashed.
	if container.State.Running != nil && container.LastTerminationState.Terminated != nil {
		query.Set("previous", "true")
	}
	body, _ := c.Do(ctx, kube.Request{Path: kube.For[corev1.Pod](c, kube.Pods, p.Namespace).Path(p.Name, "log"), Query: query})
	var lines []string
	for line := range strings.Lines(string(body)) {
		lines = append(lines, clip(fmt.Sprintf("[%s] %s", container.Name, strings.TrimRight(line, "\r\n"))))
	}
	return lines
}

func clip(line string) string { return strings.ToValidUTF8(line[:min(len(line), maxLineBytes)], "") }
