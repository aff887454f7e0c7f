//go:build e2e

package failures

import (
	"errors"
	"fmt"

	"belay/e2e/harness"
)

// restoreKinds lose data on the way back.
var restoreKinds = []kind{
	{"Restoring orphans or destroys children", []scenario{
		{name: "the CRD is deleted during a failing upgrade", manifests: true, play: func(s *scene) {
			w1 := s.installFamily()
			s.meanwhile = func() {
				s.Delete(harness.WidgetCRD)
				s.Await(func() error { return s.Gone(harness.WidgetCRD) })
			}
			s.rollsBack(broken(family.At(target)))
			s.blame(dataLost, s.recreated(w1))
		}},
		{name: "a deleted owner is re-created on request, and gets its Secret back", belayOnly: true, manifests: true, play: func(s *scene) {
			w1 := s.installFamily()
			child := s.Create(ownedBy(w1, credentials))
			s.meanwhile = func() {
				// Deleting with Orphan would spare the child only if the garbage collector had seen it by then.
				s.Patch(child.Ref, "metadata: {ownerReferences: null}")
				s.Delete(w1.Ref)
				s.Await(func() error { return s.Gone(w1.Ref) })
			}
			s.Env["BELAY_RECREATE"] = "true"
			s.rollsBack(broken(family.At(target)))
			s.holds(func() error { return s.reunited(w1, child) })
			s.keeps(child)
		}},
		{name: "an owner and its custom child are re-created on request", belayOnly: true, manifests: true, play: func(s *scene) {
			w1 := s.installFamily()
			child := s.Create(ownedBy(w1, custom("Gadget", "v1", "g1", "size: 2")))
			s.meanwhile = func() {
				s.Delete(child.Ref)
				s.Delete(w1.Ref)
			}
			s.Env["BELAY_RECREATE"] = "true"
			s.rollsBack(broken(family.At(target)))
			s.holds(func() error { return errors.Join(s.reunited(w1, child), s.recreated(child)) })
		}},
		{name: "nothing is deleted, so all stays in place", harmless: true, manifests: true, play: func(s *scene) {
			w1 := s.installFamily()
			child := s.Create(ownedBy(w1, credentials))
			s.Env["BELAY_RECREATE"] = "true"
			s.rollsBack(broken(family.At(target)))
			s.keeps(w1, child)
			s.has(w1.Ref, "metadata.resourceVersion", w1.Field("metadata.resourceVersion"))
		}},
	}},

	{"Rollback undoes what users did meanwhile", []scenario{
		{name: "they edit, create and delete objects", manifests: true, play: func(s *scene) {
			w1 := s.installFamily()
			doomed := s.Create(custom("Widget", "v1", "doomed", "size: 2"))
			var made harness.Object
			s.meanwhile = func() {
				w1 = s.Patch(w1.Ref, "spec: {size: 7, mode: null}")
				made = s.Create(custom("Widget", "v1", "w2", "size: 2"))
				s.Delete(doomed.Ref)
			}
			s.rollsBack(broken(family.At(target)), "doomed")
			s.keeps(w1, made)
			s.has(w1.Ref, "spec.mode", "")
			s.lacks(doomed.Ref)
		}},
		{name: "they fill a Namespace that the upgrade made", manifests: true, play: func(s *scene) {
			s.install(bare(installed))
			var objects []harness.Object
			s.meanwhile = func() {
				objects = []harness.Object{s.Get("Namespace/${NS}-work"), s.Create(withMetadata(credentials, "namespace: ${NS}-work"))}
			}
			s.rollsBack(broken(bare(target, workNamespace)), "${NS}-work")
			s.keeps(objects...)
		}},
		{name: "they edit an object during a good upgrade", harmless: true, belayOnly: true, manifests: true, play: func(s *scene) {
			w1 := s.installFamily()
			s.afterPlan = func() { w1 = s.Patch(w1.Ref, "spec: {size: 7}") }
			s.upgrades(family.At(target))
			s.keeps(w1)
		}},
	}},

	{"Undoing a promoted upgrade", []scenario{
		{name: "a new field has come into use", belayOnly: true, manifests: true, play: func(s *scene) {
			w1 := s.underSchema(withLegacy, "size: 1", "")
			if s.upgrades(bare(target, withColor.YAML())); s.over() {
				return
			}
			w2 := s.createWhole(custom("Widget", "v1", "w2", "color: red"), "spec.color")
			before := s.Fingerprint()
			undo := s.undo("last", refused)
			s.blame(misreported, errors.Join(s.mentions(fmt.Sprint(undo.Findings), []string{"w2", "color"}), s.Unchanged(before)))
			s.keeps(w1, w2)
		}},
		{name: "storage was migrated, and goes back through the webhook", harmless: true, belayOnly: true, play: func(s *scene) {
			s.install(operator(installed, alphaOnly))
			w1 := s.reconciled(widget("v1alpha1", "count: 3"))
			s.profile = edited(canary, "/v1", "/v1alpha1", "replicas", "count")
			if s.upgrades(operator(target)); s.over() {
				return
			}
			s.stores(`["v1"]`)
			w2 := s.reconciled(custom("Widget", "v1", "w2", "replicas: 5"))
			s.undo(s.Env["BELAY_RUN"], rolledBack)
			s.keeps(w1)
			s.has("Widget.v1alpha1/w2", "[metadata.uid,spec.count]", fmt.Sprintf("[%q,5]", w2.UID()))
			s.stores(`["v1alpha1"]`)
			s.reconciles()
		}},
		{name: "the old version was removed, and comes back", harmless: true, belayOnly: true, manifests: true, play: func(s *scene) {
			s.install(bare(installed, versioned("v1alpha1*", "v1").YAML()))
			w1 := s.Create(widget("v1alpha1", "size: 3"))
			if s.upgrades(bare(target, versioned("v1").YAML())); s.over() {
				return
			}
			w2 := s.Create(custom("Widget", "v1", "w2", "size: 5"))
			s.undo("last", rolledBack)
			s.keeps(w1, w2)
			s.has(harness.WidgetCRD, "spec.versions.#(storage==true).name", "v1alpha1")
		}},
	}},
}

var family = bare(installed, widgets, gadgets)

// installFamily returns a Widget that has a status.
func (s *scene) installFamily() harness.Object {
	s.T.Helper()
	s.install(family)
	return s.Patch(s.Create(widget("v1", "size: 1, mode: fast")).Ref, "status: {externalID: db-17}", "status")
}

func (s *scene) recreated(was harness.Object) error {
	return errors.Join(s.Has(was.Ref, "spec", was.Field("spec")), s.Has(was.Ref, "status", was.Field("status")))
}

// reunited checks that the owner is back, and that its child points at it and outlives a garbage collection.
func (s *scene) reunited(owner, child harness.Object) error {
	if err := s.recreated(owner); err != nil {
		return err
	}
	s.collectGarbage(owner)
	return s.Has(child.Ref, "metadata.ownerReferences.#.uid", fmt.Sprintf("[%q]", s.Get(owner.Ref).UID()))
}

// undo runs rollback alone, in a run of its own, on the upgrade from the installed version to the target.
func (s *scene) undo(run string, right ending) harness.Result {
	s.T.Helper()
	s.NewRun()
	undo := s.Step("rollback", harness.Env{"BELAY_UNDO": run})
	o := outcome{stuck, harness.Stage{Result: undo}}
	switch {
	case undo.Exit == harness.ExitBlocked:
		o.ending = refused
	case undo.Exit == harness.ExitDone && undo.State == "rolled-back":
		o.ending, s.installed = rolledBack, installed
	}
	s.summary = ""
	s.judge(o, target, right)
	return undo
}
