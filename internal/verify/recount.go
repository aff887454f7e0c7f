package verify

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/workload"
)

// recount compares the custom resources and operands of now with the census. It does no I/O.
type recount struct {
	baseline Baseline
	// strangers are the custom resources whose operands are not judged: new, edited, ended, terminating, or canaries.
	strangers map[types.UID]bool
	// owners names the judged custom resources that ran operands, and present counts the operands that they have now.
	owners  map[types.UID]string
	present map[types.UID]int
	// parents maps a new custom resource to its owner, which may have handed its pods over to it.
	parents map[types.UID]types.UID
	// unwell holds the custom resources that turned unhealthy, and the owners whose operand turned unready.
	unwell map[types.UID]bool
	// turned holds a finding for each CRD.
	turned                     map[string]*finding.Finding
	edited, unready, restarted finding.Finding
	healthy, operands, starts  int
}

func newRecount(b Baseline) *recount {
	return &recount{
		baseline: b, strangers: map[types.UID]bool{}, unwell: map[types.UID]bool{}, turned: map[string]*finding.Finding{},
		owners: map[types.UID]string{}, present: map[types.UID]int{}, parents: map[types.UID]types.UID{},
	}
}

func (r *recount) addResource(d crd, resource *customResource) {
	census := r.baseline.Census
	if resource.CreationTimestamp.After(census.Newest) || resource.DeletionTimestamp != nil || resource.Labels[canaryLabel] != "" {
		r.strangers[resource.UID] = true
		for _, owner := range resource.OwnerReferences {
			if census.Running[owner.UID] > 0 && resource.DeletionTimestamp == nil {
				r.parents[resource.UID] = owner.UID
			}
		}
		return
	}
	edited := editedSince(resource, r.baseline.Taken)
	state, sign := healthOf(resource)
	name := path.Join(d.Spec.Names.Kind, resource.Namespace, resource.Name)
	if edited || state == ended {
		r.strangers[resource.UID] = true
	} else if census.Running[resource.UID] > 0 {
		r.owners[resource.UID] = name
	}
	if state == healthy {
		r.healthy++
	}
	if state != unhealthy || !slices.Contains(census.Watched, d.name()) || census.Excused.has(string(resource.UID)) {
		return
	}
	example := name + ": " + sign
	if edited {
		r.edited.Touches(example)
		return
	}
	if r.turned[d.name()] == nil {
		r.turned[d.name()] = &finding.Finding{}
	}
	r.turned[d.name()].Touches(example)
	r.unwell[resource.UID] = true
}

// addOperand comes after every addResource.
func (r *recount) addOperand(operand *workload.Operand) {
	if r.strangers[operand.Owner] {
		if parent, handedOver := r.parents[operand.Owner]; handedOver && operand.Runs() {
			r.present[parent]++
		}
		return
	}
	r.operands++
	unready := !operand.Ready && !r.baseline.Census.Excused.has(operand.Ref.Identity())
	if unready {
		r.unready.Touches(operand.Ref.String())
		if _, known := r.owners[operand.Owner]; known {
			r.unwell[operand.Owner] = true
		}
	}
	// An unready operand has its own finding.
	if unready || operand.Runs() {
		r.present[operand.Owner]++
	}
	if starts := len(slices.DeleteFunc(slices.Clone(operand.Starts), func(start time.Time) bool { return !start.After(r.baseline.Census.LastStart) })); starts > 0 {
		r.starts += starts
		r.restarted.Touches(operand.Ref.String())
	}
}

// bereft returns the custom resources that have lost an operand: it is gone, or scaled to zero.
func (r *recount) bereft() []types.UID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.owners)), func(owner types.UID) bool {
		return r.present[owner] >= r.baseline.Census.Running[owner]
	})
}

// ailing returns the custom resources that are waited for. All predate the run, so their number is bounded.
func (r *recount) ailing() map[types.UID]bool {
	ailing := maps.Clone(r.unwell)
	for _, owner := range r.bereft() {
		ailing[owner] = true
	}
	return ailing
}

func (r *recount) findings() []finding.Finding {
	var found []finding.Finding
	add := func(tally, f finding.Finding) {
		if tally.Count > 0 {
			slices.Sort(tally.Examples)
			f.Count, f.Examples = tally.Count, tally.Examples
			f.Message += ", such as " + tally.Examples[0]
			found = append(found, f)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.turned)) {
		add(*r.turned[name], finding.Block(finding.TurnedUnhealthy, name, name,
			fmt.Sprintf("%d of its objects were healthy before the upgrade and are not now", r.turned[name].Count), "Read their conditions and the operator's log."))
	}
	add(r.edited, finding.Warn(finding.TurnedUnhealthy, "edited", "custom resources",
		fmt.Sprintf("%d turned unhealthy, and someone edited them during the run", r.edited.Count), "Find out whether the edit or the upgrade is the cause."))
	add(r.unready, finding.Block(finding.OperandsUnready, "", "operands",
		fmt.Sprintf("%d have turned unready since the upgrade began", r.unready.Count), "Look at their pods. If they only roll slowly, raise the timeout."))
	var stopped finding.Finding
	for _, owner := range r.bereft() {
		stopped.Touches(r.owners[owner])
	}
	add(stopped, finding.Block(finding.OperandsUnready, "stopped", "operands",
		fmt.Sprintf("%d custom resources run fewer operands than before the upgrade", stopped.Count),
		"Read the operator's log. Accept this if the new version merges or drops workloads, or if they scale to zero when idle."))
	add(r.restarted, finding.Warn(finding.OperandsRestarted, "", "operands",
		fmt.Sprintf("%d pods of %d operands started or restarted during the run", r.starts, r.restarted.Count),
		"Expect the same in the next environment, and upgrade it in a maintenance window."))
	if census := r.baseline.Census; census.Unhealthy+census.Unready > 0 {
		found = append(found, finding.Warn(finding.ExistingFault, "health", "custom resources",
			fmt.Sprintf("before the upgrade, %d custom resources were unhealthy and %d operands were not ready.", census.Unhealthy, census.Unready),
			"Look at them. The upgrade did not cause this."))
	}
	return found
}

func (r *recount) evidence() (lines []string) {
	if len(r.baseline.Census.Watched) > 0 && len(r.turned) == 0 && r.edited.Count == 0 {
		lines = append(lines, fmt.Sprintf("no custom resource has turned unhealthy, and %d are healthy", r.healthy))
	}
	if r.operands > 0 && r.unready.Count == 0 && len(r.bereft()) == 0 {
		lines = append(lines, fmt.Sprintf("none of %d operands has turned unready", r.operands))
	}
	return lines
}
