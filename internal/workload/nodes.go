package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"belay/internal/workload/pod"
)

// UnreadyNodes names the nodes on which a DaemonSet's pod is not ready. The pods of other kinds are not tied to a node.
func (s State) UnreadyNodes() []string {
	var nodes []string
	for _, p := range slices.Concat(s.New, s.Kept, s.Old) {
		if node := pod.Node(p); s.Ref.Kind == daemonSet && node != "" && !pod.Ready(p) && !s.readyOn(node) {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (s State) readyOn(node string) bool {
	ready := func(p *corev1.Pod) bool { return p.Spec.NodeName == node && pod.Ready(p) }
	return slices.ContainsFunc(s.New, ready) || slices.ContainsFunc(s.Kept, ready) || slices.ContainsFunc(s.Old, ready)
}

// badNodes holds the nodes on which a DaemonSet did not work before the run.
type badNodes map[string]bool

func (o Options) badNodes(s State) badNodes {
	bad := badNodes{}
	for _, node := range o.UnreadyNodes[s.Ref] {
		bad[node] = true
	}
	// If it worked nowhere, the nodes are not the cause, and the new version has yet to show that it works.
	if !o.Returning && !slices.ContainsFunc(slices.Concat(s.New, s.Old), func(p *corev1.Pod) bool { return !bad[pod.Node(p)] }) {
		return nil
	}
	return bad
}

func (b badNodes) excuse(p *corev1.Pod) bool { return b[pod.Node(p)] && !pod.Ready(p) }

// stranded returns an excused old pod for each node where it has no successor, as on a dead node.
func (b badNodes) stranded(s State) []*corev1.Pod {
	taken := map[string]bool{}
	for _, p := range s.New {
		taken[pod.Node(p)] = true
	}
	var pods []*corev1.Pod
	for _, p := range s.Old {
		if node := pod.Node(p); b.excuse(p) && !taken[node] {
			taken[node], pods = true, append(pods, p)
		}
	}
	return pods
}
