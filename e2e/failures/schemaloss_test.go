//go:build e2e

package failures

import (
	"errors"
	"fmt"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

var (
	withLegacy = chart.CRD{Spec: chart.DefaultSpec + ", legacy: {type: string}"}
	withColor  = chart.CRD{Spec: chart.DefaultSpec + ", color: {type: string}"}
)

// schemaLossKinds lose values from objects that stay.
var schemaLossKinds = []kind{
	{"The new schema prunes stored fields", []scenario{
		{name: "a property is dropped", manifests: true, play: schemaRefused(withLegacy, chart.CRD{}, "size: 1, legacy: precious", "", "legacy")},
		{name: "unknown fields in a list are no longer kept", manifests: true, play: schemaRefused(
			chart.CRD{Spec: "pools: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}"},
			chart.CRD{Spec: "pools: {type: array, items: {type: object, properties: {name: {type: string}}}}"},
			"pools: [{name: a}, {name: b, zone: north}]", "", "zone")},
		{name: "a property of a map's values is dropped", manifests: true, play: schemaRefused(
			chart.CRD{Spec: "pools: {type: object, additionalProperties: {type: object, properties: {size: {type: integer}, zone: {type: string}}}}"},
			chart.CRD{Spec: "pools: {type: object, additionalProperties: {type: object, properties: {size: {type: integer}}}}"},
			"pools: {a: {size: 1, zone: north}}", "", "zone")},
		{name: "the chart's copy of a shared CRD is older than the live one", manifests: true, play: func(s *scene) {
			s.install(withCRD(bare(installed), chart.CRD{}))
			s.Apply("gateway-installer", withLegacy.YAML())
			w1 := s.createWhole(widget("v1", "size: 1, legacy: precious"), "spec.legacy")
			s.explains(s.expect(withCRD(bare(target), withColor), upgraded, refused), "w1", "legacy")
			s.keeps(w1)
		}},
		{name: "rollback drops a field that came into use", manifests: true, play: func(s *scene) {
			s.install(bare(installed, widgets))
			s.Create(widget("v1", "size: 1"))
			var w2 harness.Object
			s.meanwhile = func() { w2 = s.createWhole(custom("Widget", "v1", "w2", "size: 2, color: red"), "spec.color") }
			s.rollsBack(broken(bare(target, withColor.YAML())))
			s.keeps(w2)
		}},
		{name: "no object sets the dropped property", harmless: true, manifests: true, play: schemaPasses(withLegacy, chart.CRD{}, "size: 1", "")},
	}},

	{"The storage migration loses data", []scenario{
		{name: "a field is renamed, with no webhook", manifests: true, play: func(s *scene) {
			alpha, stable := chart.Version{Name: "v1alpha1", Spec: "count: {type: integer}"}, chart.Version{Name: "v1", Storage: true, Spec: "replicas: {type: integer}"}
			s.install(bare(installed, chart.CRD{Versions: []chart.Version{alpha}}.YAML()))
			w1 := s.Create(widget("v1alpha1", "count: 3"))
			s.refuses(bare(target, chart.CRD{Versions: []chart.Version{alpha, stable}}.YAML()), "w1", "count")
			s.touch(w1.Ref)
			s.keeps(w1)
		}},
		{name: "the new webhook drops a field", play: func(s *scene) {
			s.install(operator(installed, alphaOnly))
			w1 := s.reconciled(widget("v1alpha1", "count: 3"))
			s.stops(operator(target, "flaw: lossy-conversion"), "w1")
			s.touch(w1.Ref)
			s.keeps(w1)
			s.reconciles()
		}},
		{name: "both versions have the field", harmless: true, manifests: true, play: func(s *scene) {
			s.install(bare(installed, versioned("v1alpha1").YAML()))
			w1 := s.Create(widget("v1alpha1", "size: 3"))
			s.upgrades(bare(target, versioned("v1alpha1", "v1*").YAML()))
			s.keeps(w1, w1.As("Widget/w1"))
			s.has(harness.WidgetCRD, "spec.versions.#(storage==true).name", "v1")
		}},
	}},

	{"storedVersions was trimmed too early", []scenario{
		{name: "an object is still stored in the version that goes", manifests: true, play: trimmedByHand(false)},
		{name: "every object was rewritten first", harmless: true, manifests: true, play: trimmedByHand(true)},
	}},

	{"A generated Secret changes on each upgrade", []scenario{
		{name: "a random password", play: func(s *scene) {
			current := bare(installed, secret("credentials", "password: {{ randAlphaNum 16 | b64enc }}"))
			s.install(current)
			password := s.Get("Secret/credentials")
			s.explains(s.expect(current.At(target), upgraded, refused), "credentials")
			s.keeps(password)
		}},
		{name: "a self-signed certificate", play: func(s *scene) {
			const made = `{{ $made := genSelfSignedCertWithKey "widget" nil nil 1 (genPrivateKey "ecdsa") }}`
			current := bare(installed, made+"\n"+secret("serving", "tls.crt: {{ b64enc $made.Cert }}, tls.key: {{ b64enc $made.Key }}"))
			s.install(current)
			s.warns(current.At(target), "serving")
		}},
		{name: "the password is looked up first", harmless: true, play: func(s *scene) {
			const live = `dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" .Release.Namespace "credentials")`
			current := bare(installed, secret("credentials", "password: {{ "+live+" }}"))
			s.install(current)
			password := s.Get("Secret/credentials")
			s.upgradesQuietly(current.At(target))
			s.keeps(password)
		}},
		{name: "the operator fills an empty Secret in", harmless: true, manifests: true, play: func(s *scene) {
			current := bare(installed, secret("credentials", ""))
			s.install(current)
			password := s.Patch("Secret/credentials", "data: {password: c2VzYW1l}")
			s.upgradesQuietly(current.At(target))
			s.keeps(password)
		}},
	}},

	{"A new default makes the operator redo its work", []scenario{
		{name: "an object omits the field", manifests: true, play: func(s *scene) {
			s.install(operator(installed, stableOnly, "webhooks: false"))
			s.reconciled(widget("v1", "replicas: 3"))
			s.warns(operator(target, stableOnly, "webhooks: false", "crd: {defaultMode: fast}"), "w1", "mode")
		}},
		{name: "every object sets the field", harmless: true, manifests: true, play: schemaPasses(
			chart.CRD{}, chart.CRD{Spec: "size: {type: integer}, mode: {type: string, default: fast}"}, "mode: slow", "")},
	}},
}

// createWhole creates an object once the API server has caught up with the schema that has the field.
func (s *scene) createWhole(manifest, field string) harness.Object {
	s.T.Helper()
	s.Await(func() error {
		trial, err := s.TryCreate(manifest, "All")
		if trial.Field(field) == "" {
			return errors.Join(fmt.Errorf("%s is pruned", field), err)
		}
		return nil
	})
	return s.Create(manifest)
}

// underSchema installs a CRD, and returns a Widget with that spec and status.
func (s *scene) underSchema(crd chart.CRD, spec, status string) harness.Object {
	s.T.Helper()
	s.install(bare(installed, crd.YAML()))
	return s.Patch(s.Create(widget("v1", spec)).Ref, "status: { "+status+" }", "status")
}

func schemaRefused(current, next chart.CRD, spec, status, cause string) func(*scene) {
	return func(s *scene) {
		w1 := s.underSchema(current, spec, status)
		s.refuses(bare(target, next.YAML()), "w1", cause)
		s.keeps(w1)
	}
}

func schemaPasses(current, next chart.CRD, spec, status string) func(*scene) {
	return func(s *scene) {
		w1 := s.underSchema(current, spec, status)
		generation := s.Get(harness.WidgetCRD).Field("metadata.generation")
		s.upgradesQuietly(bare(target, next.YAML()))
		s.keeps(w1)
		s.holds(func() error {
			if s.Has(harness.WidgetCRD, "metadata.generation", generation) == nil {
				return errors.New("the CRD was not upgraded")
			}
			return nil
		})
	}
}

// storeInAlpha leaves a Widget stored as v1alpha1, under an installed version that serves both and stores v1.
func (s *scene) storeInAlpha() harness.Object {
	s.T.Helper()
	s.install(bare(earlier, versioned("v1alpha1").YAML()))
	s.Apply("gitops", widget("v1alpha1", "size: 3"))
	s.install(bare(installed, versioned("v1alpha1", "v1*").YAML()))
	return s.Get("Widget/w1")
}

func (s *scene) trimStoredVersions() {
	s.T.Helper()
	s.Patch(harness.WidgetCRD, "status: {storedVersions: [v1]}", "status")
}

func trimmedByHand(rewritten bool) func(*scene) {
	return func(s *scene) {
		w1 := s.storeInAlpha()
		// Unless the version comes back, an object that cannot be read cannot be deleted either.
		defer s.Apply("rescue", versioned("v1alpha1", "v1*").YAML())
		if rewritten {
			s.touch(w1.Ref)
		}
		s.trimStoredVersions()
		s.upgrades(bare(target, versioned("v1").YAML()))
		s.keeps(w1)
		s.has(harness.WidgetCRD, "spec.versions.#.name", `["v1"]`)
		s.holds(func() error {
			_, err := s.List("Widget", "")
			return err
		})
	}
}
