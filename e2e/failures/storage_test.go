//go:build e2e

package failures

import (
	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

// storageKinds wedge a release on its CRDs.
var storageKinds = []kind{
	{"storedVersions blocks the CRD update", []scenario{
		{name: "an object is stored in the version that goes", play: dropsAlpha("helm4")},
		{name: "the same, on a release that Helm 3 installed", play: dropsAlpha("helm3")},
		{name: "no object is left", play: func(s *scene) {
			s.Delete(s.storeInAlpha().Ref)
			s.upgrades(bare(target, versioned("v1").YAML()))
			s.stores(`["v1"]`)
		}},
		{name: "the releases share no version", play: func(s *scene) {
			s.install(bare(installed, versioned("v1alpha1").YAML()))
			w1 := s.Create(widget("v1alpha1", "size: 3"))
			if s.upgrades(bare(target, versioned("v1").YAML())).ending == upgraded {
				w1 = w1.As("Widget/w1")
			}
			s.keeps(w1)
			s.stores(`["v1"]`)
		}},
		{name: "only the old operator can convert", play: func(s *scene) {
			s.install(operator(installed, alphaStored))
			w1 := s.reconciled(widget("v1", "replicas: 3"))
			s.upgrades(operator(target, stableOnly))
			s.holds(func() error { return s.Kept(w1) })
			s.stores(`["v1"]`)
			s.reconciles()
		}},
		{name: "admission denies the rewrite", play: func(s *scene) {
			w1 := s.storeInAlpha()
			s.freeze("apiGroups: ['${GROUP}'], resources: [widgets, widgets/status]", widget("v1", "size: 4"))
			s.stops(bare(target, versioned("v1").YAML()), "w1")
			s.keeps(w1)
			s.stores(`["v1alpha1","v1"]`)
		}},
		{name: "the old version stays", harmless: true, play: func(s *scene) {
			w1 := s.storeInAlpha()
			s.upgradesQuietly(bare(target, versioned("v1alpha1", "v1*").YAML()))
			s.keeps(w1, w1.As("Widget.v1alpha1/w1"))
		}},
	}},

	{"The new storage version blocks the way back", []scenario{
		{name: "an object is edited during a failing upgrade", play: func(s *scene) {
			w1 := s.underSchema(chart.CRD{}, "size: 1", "")
			s.meanwhile = func() { w1 = s.Patch(w1.Ref, "spec: {size: 2}") }
			s.rollsBack(broken(bare(target, versioned("v1", "v2*").YAML())))
			s.keeps(w1)
			s.stores(`["v1"]`)
		}},
		{name: "the only converter crashes", play: func(s *scene) {
			s.install(operator(installed, alphaOnly))
			w1 := s.reconciled(widget("v1alpha1", "count: 3"))
			s.rollsBack(operator(target, "flaw: crash"))
			s.holds(func() error { return s.Kept(w1) })
			s.stores(`["v1alpha1"]`)
			s.reconciles()
		}},
		{name: "the upgrade works", harmless: true, play: func(s *scene) {
			w1 := s.underSchema(chart.CRD{}, "size: 1", "")
			s.upgrades(bare(target, versioned("v1", "v2*").YAML()))
			s.keeps(w1, w1.As("Widget.v2/w1"))
			s.has(harness.WidgetCRD, "spec.versions.#(storage==true).name", "v2")
		}},
	}},

	{"The new version locks the door behind it", []scenario{
		{name: "a policy refuses older CRDs", play: func(s *scene) {
			s.install(bare(installed, chart.CRD{Annotations: "bundle: old"}.YAML()))
			objects := s.populate()
			denial, binding := policy("apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: ['widgets.${GROUP}']",
				"object.metadata.?annotations.?bundle.orValue('') == 'new'")
			next := broken(bare(target, chart.CRD{Annotations: "bundle: new", Spec: withColor.Spec}.YAML(), denial, binding))
			if o := s.stops(next); o.ending == refused && !s.over() {
				s.accept(o)
				s.rollsBack(next)
			}
			s.keeps(objects...)
			s.has(harness.WidgetCRD, "metadata.annotations.bundle", "old")
			s.lacks(policyBindingRef)
		}},
		{name: "the old operator no longer starts", play: func(s *scene) {
			s.install(operator(installed, "marker: {refuses: migrated}"))
			w1 := s.reconciled(widget("v1", "replicas: 3"))
			s.profile = canary
			s.explains(s.expect(operator(target, "{flaw: idle, marker: {writes: migrated}}"), stuck), "a newer version has migrated the data")
			s.keeps(w1)
		}},
		{name: "a policy guards other objects", harmless: true, play: func(s *scene) {
			s.install(bare(installed, widgets))
			denial, binding := policy("apiGroups: ['${GROUP}'], resources: [widgets]", "object.spec.size < 100")
			s.upgradesQuietly(bare(target, widgets, denial, binding))
			s.has(policyBindingRef, "spec.policyName", "${NS}")
		}},
	}},
}

func dropsAlpha(helmCLI string) func(*scene) {
	return func(s *scene) {
		s.HelmCLI = helmCLI
		w1 := s.storeInAlpha()
		s.upgrades(bare(target, versioned("v1").YAML()))
		s.keeps(w1)
		s.stores(`["v1"]`)
	}
}
