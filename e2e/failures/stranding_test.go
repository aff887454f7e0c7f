//go:build e2e

package failures

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

const (
	colorType = "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.color.type"
	twoModes  = "size: {type: integer}, mode: {type: string, enum: [fast, safe]}"
)

var (
	numericPhase = chart.CRD{Status: "phase: {type: integer}"}
	namedPhase   = chart.CRD{Status: "phase: {type: string}"}
)

// strandingKinds report success, and leave CRDs or their users behind.
var strandingKinds = []kind{
	{"CRDs in crds/ are never upgraded", []scenario{
		{name: "a new field, and a subchart's new CRD", play: func(s *scene) {
			s.install(withCRD(bare(installed), chart.CRD{}))
			objects := s.populate()
			s.upgradesQuietly(withCRD(bare(target), withColor).WithSubchart(subchart("crds/gadgets.yaml", gadgets)))
			s.keeps(objects...)
			s.holds(func() error {
				s.Patch("Widget/w1", "spec: {color: red}")
				return s.Has("Widget/w1", "spec.color", "red")
			})
			s.holds(func() error {
				_, err := s.TryCreate(custom("Gadget", "v1", "g1", ""))
				return err
			})
		}},
		{name: "a bundled object uses the new field", play: func(s *scene) {
			s.install(withCRD(bare(installed, widget("v1", "size: 1")), chart.CRD{}))
			w1 := s.Get("Widget/w1")
			s.upgrades(withCRD(bare(target, widget("v1", "size: 1, color: red")), withColor))
			s.keeps(w1)
			s.has(w1.Ref, "spec.color", "red")
		}},
		{name: "a bundled object uses a field that no CRD has", play: func(s *scene) {
			s.install(withCRD(bare(installed, widget("v1", "size: 1")), chart.CRD{}))
			s.refuses(withCRD(bare(target, widget("v1", "size: 1, color: red")), chart.CRD{}), "w1", "color")
		}},
		{name: "the CRD is unchanged, and the subchart is disabled", harmless: true, play: func(s *scene) {
			s.install(withCRD(bare(installed), chart.CRD{}))
			s.populate()
			next := withCRD(bare(target), chart.CRD{}).WithSubchart(subchart("crds/gadgets.yaml", gadgets)).WithValues("parts: {enabled: false}")
			next.Metadata = "dependencies: [{name: parts, version: " + installed + ", condition: parts.enabled}]"
			s.upgradesQuietly(next)
			s.has(harness.WidgetCRD, "metadata.generation", "1")
			s.lacks(gadgetCRD)
		}},
	}},

	{"managedFields name a removed version", []scenario{
		{name: "the object and its status were applied in it", play: func(s *scene) {
			w1 := s.storeInAlpha()
			s.Patch("Widget.v1alpha1/w1", "status: {externalID: db-17}", "status")
			s.trimStoredVersions()
			s.upgrades(bare(target, versioned("v1").YAML()))
			s.staysApplicable(w1)
			s.has(w1.Ref, `metadata.managedFields.#(apiVersion%"*v1alpha1")#`, "[]")
		}},
		{name: "every manager uses the version that stays", harmless: true, play: func(s *scene) {
			s.install(bare(installed, versioned("v1alpha1", "v1*").YAML()))
			w1 := s.Apply("gitops", widget("v1", "size: 3"))
			s.upgrades(bare(target, versioned("v1").YAML()))
			s.staysApplicable(w1)
		}},
	}},

	{"An unserved version strands others", []scenario{
		{name: "another release's manifest names it", play: unservesBeta("v1beta1", func(s *scene, next chart.Chart) { s.refuses(next, "storefront") })},
		{name: "a field manager still writes in it", play: func(s *scene) {
			s.install(bare(installed, versioned("v1beta1", "v1*").YAML()))
			s.Apply("gitops", widget("v1beta1", "size: 3"))
			s.warns(bare(target, versioned("v1beta1-", "v1*").YAML()), "gitops", "v1beta1")
		}},
		{name: "the other release has moved on", harmless: true, play: unservesBeta("v1", func(s *scene, next chart.Chart) { s.upgrades(next) })},
	}},

	{"Tighter validation strands existing objects", []scenario{
		{name: "an enum narrows", play: schemaRefused(chart.CRD{}, chart.CRD{Spec: twoModes}, "mode: slow", "", "mode")},
		{name: "a CEL rule is added", play: schemaRefused(chart.CRD{}, chart.CRD{Rule: "self.size >= 3"}, "size: 1", "", "spec")},
		{name: "a nested field becomes required", play: schemaRefused(
			chart.CRD{Spec: "disk: {type: object, properties: {size: {type: integer}, class: {type: string}}}"},
			chart.CRD{Spec: "disk: {type: object, required: [class], properties: {size: {type: integer}, class: {type: string}}}"},
			"disk: {size: 1}", "", "class")},
		{name: "a status field gets a pattern", play: schemaRefused(
			chart.CRD{}, chart.CRD{Status: "externalID: {type: string, pattern: '^[0-9]+$'}"}, "size: 1", "externalID: db-17", "externalID")},
		{name: "every object meets the new rules", harmless: true, play: schemaPasses(chart.CRD{}, chart.CRD{Spec: twoModes, Rule: "self.size >= 3"}, "size: 3, mode: fast", "")},
		{name: "an object was invalid before", harmless: true, play: func(s *scene) {
			s.install(bare(earlier, widgets))
			w1 := s.Create(widget("v1", "mode: slow"))
			s.install(bare(installed, chart.CRD{Spec: twoModes}.YAML()))
			s.upgrades(bare(target, chart.CRD{Spec: twoModes + ", color: {type: string}"}.YAML()))
			s.keeps(w1)
			s.has(harness.WidgetCRD, colorType, "string")
		}},
	}},

	{"A field changes its type", []scenario{
		{name: "an object has the old type in its status", play: schemaRefused(numericPhase, namedPhase, "size: 1", "phase: 3", "phase")},
		{name: "no object has the field", harmless: true, play: schemaPasses(numericPhase, namedPhase, "size: 1", "")},
	}},
}

func (s *scene) staysApplicable(w1 harness.Object) {
	s.T.Helper()
	s.keeps(w1)
	for _, manager := range []string{"gitops", "newcomer"} {
		s.holds(func() error {
			_, err := s.TryApply(manager, widget("v1", "size: 4"), metav1.DryRunAll)
			return err
		})
	}
}

// unservesBeta upgrades while a release in another namespace holds a Widget of the given version.
func unservesBeta(version string, upgrade func(s *scene, next chart.Chart)) func(*scene) {
	return func(s *scene) {
		s.install(bare(installed, versioned("v1beta1", "v1*").YAML()))
		s.Delete(s.Create(widget("v1", "")).Ref)
		s.installOther("storefront", widget(version, "size: 1"), "--namespace=${NS}-shop", "--create-namespace")
		upgrade(s, bare(target, versioned("v1beta1-", "v1*").YAML()))
		s.holds(func() error {
			next := s.Folder(named("storefront", chart.New(target).With("templates/all.yaml", widget("v1", "size: 2"))))
			if output, err := s.Command("helm4", "upgrade", "storefront", next, "--namespace=${NS}-shop").CombinedOutput(); err != nil {
				return fmt.Errorf("the other release cannot be upgraded: %s", output)
			}
			return nil
		})
	}
}
