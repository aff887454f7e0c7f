// Package change moves a release's objects from one manifest to another, for charts and plain manifests alike.
//
// It sends only what differs between the two, so what others did to the live objects stays. CRDs never pass through here.
package change

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
)

// ActionAnnotation stands beside the run's ID on what a run has written, and says in which direction it went.
const ActionAnnotation = "belay/action"

const rollbackAction = "rollback"

// Set is every write and removal of one direction of one run.
type Set struct {
	Release release.ID
	Run     string
	// ServerSide is true if the release is managed with server-side apply.
	ServerSide bool
	// Sparing leaves in place whatever may hold data, where an upgrade would ask for consent to delete it.
	Sparing bool
	// Replace holds the identities of the objects that may be deleted and made again.
	Replace  []string
	Pairs    []Pair
	Removals []*unstructured.Unstructured

	returning bool
	foreseen  record.Deletions
}

// Pair is one object to write.
type Pair struct {
	// Bases are the forms that the release has given the object so far, the deployed one first.
	Bases  []*unstructured.Unstructured
	Target *unstructured.Unstructured
}

// Ref names the pair's object.
func (p Pair) Ref() kube.Ref { return kube.RefOf(p.Target) }

// Forward returns the set that carries out a plan.
func Forward(run *record.Record, plan *record.Plan) *Set {
	set, bases := newSet(run, plan)
	set.Sparing, set.foreseen = run.Undoes != "", plan.Deletions
	for _, target := range plan.To.Objects {
		set.Pairs = append(set.Pairs, Pair{Bases: bases[identityOf(target)], Target: set.claimed(target)})
	}
	set.Removals = missingFrom(plan.To.Objects, slices.Concat(plan.From.Objects, plan.Attempted))
	return set
}

// Backward returns the set that takes back a plan, from any point of carrying it out. Saved holds the live objects
// from before: they return as they were, hand edits included.
func Backward(run *record.Record, plan *record.Plan, saved []*unstructured.Unstructured) *Set {
	set, bases := newSet(run, plan)
	set.Sparing, set.returning = true, true
	before, targets := Index(saved), Index(plan.To.Objects)
	for _, installed := range plan.From.Objects {
		id := identityOf(installed)
		was, target := before[id], targets[id]
		switch {
		case was == nil && target != nil:
			set.Pairs = append(set.Pairs, Pair{[]*unstructured.Unstructured{set.claimed(target)}, set.claimed(installed)})
		case was != nil && !set.Release.Foreign(was):
			set.Pairs = append(set.Pairs, set.reversed(closest(bases[id], was), set.claimed(installed), target, was))
		}
	}
	for _, added := range missingFrom(plan.From.Objects, slices.Concat(plan.Attempted, plan.To.Objects)) {
		id := identityOf(added)
		if adopted := before[id]; adopted != nil && bases[id] == nil {
			set.Pairs = append(set.Pairs, set.reversed(nil, nil, added, adopted))
		} else {
			set.Removals = append(set.Removals, added)
		}
	}
	return set
}

// AsLive returns an object with the live values of the fields that it declares.
func AsLive(object, live *unstructured.Unstructured) *unstructured.Unstructured {
	return (&merger{wholeInLists: !builtIn(live)}).object(object, object, live)
}

// Recalled returns what to write to undo a finished plan: the objects that it replaced, with the edits that it
// overwrote, and the objects that it adopted, which must not be taken for its own and deleted.
func Recalled(plan *record.Plan, saved []*unstructured.Unstructured) []*unstructured.Unstructured {
	before, targets := Index(saved), Index(plan.To.Objects)
	recalled := slices.Clone(plan.From.Objects)
	for i, object := range recalled {
		if was := before[identityOf(object)]; was != nil && was.GetAPIVersion() == object.GetAPIVersion() {
			recalled[i] = (&merger{recalling: true}).object(targets[identityOf(object)], object, was)
		}
	}
	for _, added := range missingFrom(slices.Concat(plan.From.Objects, plan.Attempted), plan.To.Objects) {
		if was := before[identityOf(added)]; was != nil {
			recalled = append(recalled, &unstructured.Unstructured{Object: declared(was)})
		}
	}
	return recalled
}

// reversed pairs the whole object as the upgrade leaves it with the whole object as it was.
func (s *Set) reversed(base, installed, target, was *unstructured.Unstructured) Pair {
	whole := merger{whole: true}
	pair := Pair{Target: whole.object(base, installed, was)}
	pair.Target.SetAPIVersion(was.GetAPIVersion())
	pair.Bases = []*unstructured.Unstructured{pair.Target}
	if target != nil {
		pair.Bases[0] = whole.object(base, s.claimed(target), was)
	}
	// A volume that has grown cannot shrink.
	if size, found, _ := unstructured.NestedFieldNoCopy(pair.Bases[0].Object, "spec", "resources"); found && was.GetKind() == "PersistentVolumeClaim" {
		_ = unstructured.SetNestedField(pair.Target.Object, size, "spec", "resources")
	}
	return pair
}

func newSet(run *record.Record, plan *record.Plan) (*Set, map[string][]*unstructured.Unstructured) {
	set := &Set{Release: run.Release, Run: run.Run, Replace: plan.Replace, ServerSide: plan.From.Revision.ApplyMethod == release.ServerSideApply}
	bases := map[string][]*unstructured.Unstructured{}
	for _, object := range slices.Concat(plan.From.Objects, plan.Attempted) {
		bases[identityOf(object)] = append(bases[identityOf(object)], set.claimed(object))
	}
	return set, bases
}

// missingFrom returns the candidates that are not among the others, once each, in the reverse of their order.
func missingFrom(others, candidates []*unstructured.Unstructured) []*unstructured.Unstructured {
	seen := Index(others)
	var missing []*unstructured.Unstructured
	for _, object := range slices.Backward(candidates) {
		if id := identityOf(object); seen[id] == nil {
			seen[id] = object
			missing = append(missing, object)
		}
	}
	return missing
}

func (s *Set) claimed(object *unstructured.Unstructured) *unstructured.Unstructured {
	claimed := &unstructured.Unstructured{Object: declared(object)}
	s.Release.Claim(claimed)
	return claimed
}

// Index maps objects by their identity.
func Index(objects []*unstructured.Unstructured) map[string]*unstructured.Unstructured {
	index := make(map[string]*unstructured.Unstructured, len(objects))
	for _, object := range objects {
		index[identityOf(object)] = object
	}
	return index
}

func identityOf(object *unstructured.Unstructured) string { return kube.RefOf(object).Identity() }
