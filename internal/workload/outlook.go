package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/workload/pod"
)

// defaultLimit is a Deployment's surge and unavailability where it sets none.
var defaultLimit = intstr.FromString("25%")

const surgeFix = "Set rollingUpdate: {maxSurge: 1, maxUnavailable: 0} in the profile, or run more replicas."

// outlook is all that Assess decides from.
type outlook struct {
	policy    profile.RollingUpdate
	rolls     []roll
	gates     []gate
	podGuards podGuards
	budgets   []*policyv1.PodDisruptionBudget
	locks     []Lock
	operands  map[kube.Ref]*Operand
}

// roll is one workload as it will be.
type roll struct {
	*workload
	now State
	// replaces says that running pods get a new template.
	replaces bool
}

// gate is a Service, and the webhooks behind it without which requests fail.
type gate struct {
	service  *corev1.Service
	webhooks []string
}

// floor is the fewest ready pods that the strategy allows during the rollout.
func (r roll) floor() int {
	limits, replicas := r.strategy().RollingUpdate, r.desired()
	switch {
	case !r.replaces || r.startsNoPod():
		return replicas
	case r.strategy().Type == string(appsv1.RecreateDeploymentStrategyType):
		return 0
	case r.Kind == daemonSet && scale(limits.MaxSurge, replicas, true) > 0:
		return replicas
	case r.Kind != deployment:
		return max(0, replicas-max(1, scale(limits.MaxUnavailable, replicas, r.Kind == daemonSet)))
	}
	unavailable := scale(cmp.Or(limits.MaxUnavailable, &defaultLimit), replicas, false)
	if scale(cmp.Or(limits.MaxSurge, &defaultLimit), replicas, true) == 0 {
		unavailable = max(1, unavailable)
	}
	return max(0, replicas-unavailable)
}

func (r roll) startsNoPod() bool {
	partition := int(r.strategy().RollingUpdate.Partition)
	return r.hold() != "" && (partition == 0 || partition >= r.desired())
}

func scale(amount *intstr.IntOrString, total int, roundUp bool) int {
	// An unset amount is zero here, and the dry run reports a malformed one.
	pods, _ := intstr.GetScaledValueFromIntOrPercent(amount, total, roundUp)
	return pods
}

func (o outlook) namespaces() []string {
	var namespaces []string
	for _, r := range o.rolls {
		namespaces = append(namespaces, r.Namespace)
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

func (o outlook) findings() []finding.Finding {
	var found []finding.Finding
	for _, name := range o.policy.Workloads {
		if !slices.ContainsFunc(o.rolls, func(r roll) bool { return r.Name == name }) {
			found = append(found, finding.Warn(finding.UnknownWorkload, name, name,
				"rollingUpdate.workloads names it, and the release has no such workload", "Correct the name in the profile."))
		}
	}
	for _, r := range o.rolls {
		found = slices.Concat(found, o.aboutPods(r), aboutNodes(r), o.aboutBudgets(r), o.aboutLeader(r))
	}
	for _, g := range o.gates {
		found = append(found, o.aboutGate(g)...)
	}
	return finding.Merge(found, o.aboutOperands())
}

// aboutPods blocks what Await is certain to refuse.
func (o outlook) aboutPods(r roll) []finding.Finding {
	var f finding.Finding
	switch minimum := (Options{Policy: o.policy}).minimum(r.workload); {
	case r.desired() == 0:
		f = scaledToZero(r.ref())
		if !slices.ContainsFunc(o.rolls, func(other roll) bool { return other.desired() > 0 }) {
			f.Severity, f.Fix = finding.SeverityBlock, "Let it run at least one pod, then upgrade. Without one the run cannot converge, even if this is accepted."
		}
	case r.replaces && r.hold() != "":
		f = rolloutHeld(r.workload)
		if r.startsNoPod() {
			f.Severity = finding.SeverityBlock
		}
	case r.floor() < minimum:
		f = finding.Block(finding.UnderMinimum, r.ref().String(), r.ref().String(),
			fmt.Sprintf("its rollout goes down to %d ready pods, and the profile asks for at least %d", r.floor(), minimum), surgeFix)
	default:
		return nil
	}
	return []finding.Finding{f}
}

// aboutNodes counts as the DaemonSet controller does: each node without a ready pod takes one of maxUnavailable, and none of maxSurge.
func aboutNodes(r roll) []finding.Finding {
	bad, allowed := r.now.UnreadyNodes(), r.desired()-r.floor()
	if allowed == 0 || len(bad) < allowed || count(r.now.Pods(), pod.Ready) == 0 {
		return nil
	}
	f := finding.Warn(finding.RolloutStalls, r.ref().String(), r.ref().String(),
		fmt.Sprintf("its pods are unready on %d nodes and its maxUnavailable allows %d, so the other nodes will not roll unless the new version turns ready on those", len(bad), allowed),
		fmt.Sprintf("Repair the nodes, or set rollingUpdate: {maxUnavailable: %d} in the profile.", len(bad)+1))
	for _, node := range bad {
		f.Touches("Node/" + node)
	}
	return []finding.Finding{f}
}

func (o outlook) aboutGate(g gate) []finding.Finding {
	var found []finding.Finding
	var servers []roll
	left := 0
	webhooks := slices.Compact(slices.Sorted(slices.Values(g.webhooks)))
	served := strings.Join(webhooks[:min(len(webhooks), 3)], " and ")
	for _, r := range o.rolls {
		if !r.serves(g.service) || r.desired() == 0 {
			continue
		}
		left, servers = left+r.floor(), append(servers, r)
		if r.replaces && !slices.ContainsFunc(r.Spec.Template.Spec.Containers, probed) {
			f := finding.Info(finding.WebhookUnprobed, r.ref().String(), r.ref().String(),
				"it serves "+served+" and has no readiness probe, so requests can fail while a new pod starts")
			f.Fix = "Give the webhook's container a readiness probe."
			found = append(found, f)
		}
	}
	if len(servers) == 0 || left > 0 {
		return found
	}
	gap, service, fix := servers[len(servers)-1], ServiceRef(g.service.Namespace, g.service.Name), surgeFix
	if gap.Kind == statefulSet {
		fix = "Run at least two replicas, or upgrade when the gap does no harm."
	}
	found = append(found, o.podGuards.lockout(service, servers, fix)...)
	return append(found, finding.Warn(finding.WebhookGap, service.String(), gap.ref().String(),
		"its rollout leaves "+served+" with no ready pod, so requests fail until a new pod is ready", fix))
}

func probed(container corev1.Container) bool {
	return container.ReadinessProbe != nil || container.StartupProbe != nil
}

// aboutBudgets warns only where a webhook depends on the pods. Otherwise the chart chose its own strategy.
func (o outlook) aboutBudgets(r roll) []finding.Finding {
	var found []finding.Finding
	for _, budget := range o.budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Namespace != r.Namespace || !selector.Matches(labels.Set(r.Spec.Template.Labels)) {
			continue
		}
		needed := min(r.desired(), scale(budget.Spec.MinAvailable, r.desired(), true))
		if budget.Spec.MaxUnavailable != nil {
			needed = r.desired() - scale(budget.Spec.MaxUnavailable, r.desired(), true)
		}
		if r.floor() >= needed {
			continue
		}
		f := finding.Warn(finding.DisruptionBudget, r.ref().String(), r.ref().String(),
			fmt.Sprintf("its rollout goes down to %d ready pods, and PodDisruptionBudget %s asks for %d; rollouts do not obey budgets", r.floor(), budget.Name, needed), surgeFix)
		if !slices.ContainsFunc(o.gates, func(g gate) bool { return r.serves(g.service) }) {
			f.Severity = finding.SeverityInfo
		}
		found = append(found, f)
	}
	return found
}

func (o outlook) aboutLeader(r roll) []finding.Finding {
	held := slices.IndexFunc(o.locks, func(lock Lock) bool { return lock.Workload == r.ref() })
	if held < 0 || !r.replaces || r.floor() == 0 {
		return nil
	}
	lock, pods := o.locks[held], r.now.Pods()
	standbys := count(pods, func(p *corev1.Pod) bool { return p != lock.Holder && stalled(p, lock.Renewed) })
	if standbys > 0 && standbys == len(pods)-1 && pod.Ready(lock.Holder) {
		return []finding.Finding{leaderReadiness(r.ref(), "of its running pods only the holder of "+lock.Lease.String()+" is ready")}
	}
	for _, container := range r.Spec.Template.Spec.Containers {
		if probe := container.ReadinessProbe; probe != nil && probe.HTTPGet != nil && strings.Contains(strings.ToLower(probe.HTTPGet.Path), "leader") {
			return []finding.Finding{leaderReadiness(r.ref(), "its readiness probe asks "+probe.HTTPGet.Path)}
		}
	}
	return nil
}

func (o outlook) aboutOperands() []finding.Finding {
	if len(o.operands) == 0 || !slices.ContainsFunc(o.rolls, func(r roll) bool { return r.replaces }) {
		return nil
	}
	var names []string
	pods := 0
	for ref, operand := range o.operands {
		names, pods = append(names, ref.String()), pods+len(operand.Starts)
	}
	slices.Sort(names)
	f := finding.Info(finding.OperandsMayRestart, "", names[0],
		fmt.Sprintf("the operator owns %d workloads with %d pods, which its new version may restart; the smoke test counts the restarts and waits for them", len(names), pods))
	for _, name := range names {
		f.Touches(name)
	}
	return []finding.Finding{f}
}

func idleness(ref kube.Ref) string {
	if ref.Kind == daemonSet {
		return "matches no node"
	}
	return "is scaled to zero"
}

func scaledToZero(ref kube.Ref) finding.Finding {
	message := "it " + idleness(ref) + ", so nothing shows that its new version works"
	if ref.Kind == daemonSet {
		return finding.Info(finding.ScaledToZero, ref.String(), ref.String(), message)
	}
	return finding.Warn(finding.ScaledToZero, ref.String(), ref.String(), message, "Scale it up if it is meant to run.")
}

func rolloutHeld(w *workload) finding.Finding {
	return finding.Warn(finding.RolloutHeld, w.ref().String(), w.ref().String(),
		"pods of the old version stay, because "+w.hold(), "Let it roll: resume it, or give it the RollingUpdate strategy with no partition.")
}

func leaderReadiness(ref kube.Ref, sign string) finding.Finding {
	return finding.Warn(finding.LeaderReadiness, ref.String(), ref.String(),
		sign+"; if readiness waits for the lock, the rollout never ends",
		"If so, run one replica and set rollingUpdate: {maxUnavailable: 100%} in the profile, so that the old pod stops first.")
}
