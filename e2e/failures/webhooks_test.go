//go:build e2e

package failures

import (
	"errors"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

const (
	admissionRef    = "ValidatingWebhookConfiguration/widget-${NS}"
	admissionBundle = "webhooks.0.clientConfig.caBundle"
	crdBundle       = "spec.conversion.webhook.clientConfig.caBundle"
	placeholder     = "caBundle: Cg=="
)

// webhookKinds wedge a release on its webhooks, or on fields that others own.
var webhookKinds = []kind{
	{"The conversion webhook is unreachable", []scenario{
		{name: "the CRD names another namespace", play: func(s *scene) {
			s.install(operator(installed, alphaOnly))
			w1 := s.reconciled(widget("v1alpha1", "count: 3"))
			s.refuses(operator(target, "crd: {webhookNamespace: '${NS}-elsewhere'}"), "${NS}-elsewhere")
			s.holds(func() error { return s.Kept(w1) })
		}},
		{name: "the release renames its Service", belayOnly: true, manifests: true, play: func(s *scene) {
			const conversion = "  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: '${NS}', name: hook}}}}"
			definition := versioned("v1alpha1", "v1*").YAML() + conversion
			const service = "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {ports: [{port: 443}]}}"
			s.install(bare(installed, definition, service))
			s.refuses(bare(target, definition, edited(service, "hook", "renamed")), "Service/${NS}/hook")
		}},
		{name: "only the new operator serves it", play: convertsToStable(alphaOnly)},
		{name: "both operators serve it", harmless: true, play: convertsToStable(alphaStored)},
	}},

	{"An injected CA bundle is overwritten", []scenario{
		{name: "by the upgrade", play: keepsInjectedBundle(func(s *scene) { s.upgrades(operator(target, placeholder)) })},
		{name: "by the rollback", play: keepsInjectedBundle(func(s *scene) { s.rollsBack(operator(target, placeholder, "flaw: crash")) })},
		{name: "the chart brings a new, valid bundle", harmless: true, play: func(s *scene) {
			const generated = `      caBundle: {{ (genCAWithKey "widget" 1 (genPrivateKey "ecdsa")).Cert | b64enc }}`
			s.install(bare(installed, inertWebhook+generated))
			old := s.Get(inertWebhookRef).Field(admissionBundle)
			s.upgrades(bare(target, inertWebhook+generated))
			s.holds(func() error {
				if now := s.Get(inertWebhookRef).Field(admissionBundle); now == old || now == "" {
					return errors.New("the new bundle was not applied")
				}
				return nil
			})
		}},
	}},

	{"Server-side apply meets another manager", []scenario{
		{name: "it took over a field that the upgrade leaves alone", play: func(s *scene) {
			s.installWithManager("failurePolicy: Fail")
			s.upgrades(bare(target, inertWebhook))
			s.has(inertWebhookRef, "webhooks.0.failurePolicy", "Fail")
		}},
		{name: "it took over a field that the upgrade changes", play: func(s *scene) {
			s.installWithManager("timeoutSeconds: 7")
			s.refuses(bare(target, edited(inertWebhook, "timeoutSeconds: 5", "timeoutSeconds: 9")), "timeoutSeconds")
		}},
		{name: "it took over a field, and the upgrade fails", play: func(s *scene) {
			s.installWithManager("failurePolicy: Fail")
			s.rollsBack(broken(bare(target, edited(inertWebhook, "timeoutSeconds: 5", "timeoutSeconds: 9"))))
			s.has(inertWebhookRef, "webhooks.0.[failurePolicy,timeoutSeconds]", `["Fail",5]`)
		}},
		{name: "it added a field of its own", harmless: true, play: func(s *scene) {
			s.installWithManager("matchConditions: [{name: added, expression: 'true'}]")
			s.upgradesQuietly(bare(target, edited(inertWebhook, "timeoutSeconds: 5", "timeoutSeconds: 9")))
			s.has(inertWebhookRef, "webhooks.0.[timeoutSeconds,matchConditions.0.name]", `[9,"added"]`)
		}},
	}},

	{"Leftover fields make the CRD invalid", []scenario{
		{name: "an injector owns the dropped webhook's bundle", play: dropsConversion(true)},
		{name: "the chart alone owns the dropped webhook", harmless: true, play: dropsConversion(false)},
	}},

	{"The operator's own webhook blocks the upgrade", []scenario{
		{name: "its only pod is recreated", play: guardsItself(recreate, "")},
		{name: "its only pod is recreated, and crashes", play: guardsItself(recreate, "flaw: crash")},
		{name: "it guards the creation of its only pod, which is recreated", play: func(s *scene) {
			s.installGuardingOwnPods(recreate)
			if s.refuses(guardingOwnPods(target, recreate), "guard.example.test"); !s.over() {
				s.profile = "rollingUpdate: {maxSurge: 1, maxUnavailable: 0}"
				s.upgrades(guardingOwnPods(target, recreate))
			}
			s.reconciles()
		}},
		{name: "it guards the creation of its pods, which roll", harmless: true, play: func(s *scene) {
			s.installGuardingOwnPods("")
			s.upgrades(guardingOwnPods(target, ""))
			s.reconciles()
		}},
		{name: "its pods roll", harmless: true, play: guardsItself("", "")},
	}},
}

func convertsToStable(installedValues string) func(*scene) {
	return func(s *scene) {
		s.install(operator(installed, installedValues))
		w1 := s.reconciled(widget("v1alpha1", "count: 3"))
		key := s.Get("Secret/w1-key")
		s.upgrades(operator(target))
		s.reconciles()
		s.keeps(w1, key)
		s.has("Widget/w1", "spec.replicas", "3")
		s.holds(func() error {
			_, alphaErr := s.List("Widget.v1alpha1", "")
			_, stableErr := s.List("Widget.v1", "")
			return errors.Join(alphaErr, stableErr)
		})
	}
}

// injectIntoCRD does once what a CA injector does, and returns the bundle.
func (s *scene) injectIntoCRD() string {
	s.T.Helper()
	bundle := s.Get("Secret/widget-tls").Field(`data.tls\.crt`)
	s.Apply("injector", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: 'widgets.${GROUP}'},
  spec: {conversion: {webhook: {clientConfig: {caBundle: `+bundle+`}}}}}`)
	return bundle
}

func keepsInjectedBundle(upgrade func(*scene)) func(*scene) {
	return func(s *scene) {
		s.install(operator(installed, placeholder))
		bundle := s.injectIntoCRD()
		s.Patch(admissionRef, "[{op: replace, path: /webhooks/0/clientConfig/caBundle, value: "+bundle+"}]")
		w1 := s.reconciled(widget("v1", "replicas: 3"))
		upgrade(s)
		s.has(harness.WidgetCRD, crdBundle, bundle)
		s.has(admissionRef, admissionBundle, bundle)
		s.keeps(w1)
		s.reconciles()
	}
}

func (s *scene) installWithManager(field string) {
	s.T.Helper()
	s.install(bare(installed, inertWebhook))
	s.Apply("mesh-controller", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: '${NS}'}, webhooks: [{name: widgets.example.test, `+field+`}]}`)
}

func dropsConversion(injected bool) func(*scene) {
	return func(s *scene) {
		s.install(operator(installed))
		if injected {
			s.injectIntoCRD()
		}
		objects := []harness.Object{s.reconciled(widget("v1", "replicas: 3")), s.Get(harness.WidgetCRD)}
		s.upgrades(operator(target, stableOnly))
		s.keeps(objects...)
		s.has(harness.WidgetCRD, "spec.conversion", `{"strategy":"None"}`)
		s.reconciles()
	}
}

// guard sends updates of the ConfigMaps in the namespace to the operator.
const guard = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: ${NS}-guard
webhooks:
  - name: guard.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: '${NS}'}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]
    clientConfig:
      caBundle: {{ include "widget.caBundle" . }}
      service: {namespace: '${NS}', name: widget, path: /admit}
`

func guardingOwnPods(version, strategy string) chart.Chart {
	return operator(version, strategy, "drain: 0s").With("templates/guard.yaml", edited(guard, "configmaps", "pods", "UPDATE", "CREATE"))
}

func (s *scene) installGuardingOwnPods(strategy string) {
	s.T.Helper()
	s.install(operator(installed, strategy, "drain: 0s"))
	s.reconciled(widget("v1", "replicas: 3"))
	s.install(guardingOwnPods(installed, strategy))
}

// guardsItself bundles a Widget and a ConfigMap that both change, and both must pass the operator's fail-closed webhooks.
func guardsItself(strategy, flaw string) func(*scene) {
	guarded := func(version string, values ...string) chart.Chart {
		return operator(version, values...).With("templates/guard.yaml", guard, widget("v1", "mode: 'for-{{ .Chart.Version }}'"))
	}
	return func(s *scene) {
		s.install(operator(installed, strategy, "drain: 0s"))
		s.reconciled(custom("Widget", "v1", "first", ""))
		s.install(guarded(installed, strategy, "drain: 0s"))
		if next := guarded(target, strategy, flaw); flaw != "" {
			s.rollsBack(next)
		} else {
			s.upgrades(next)
		}
		s.has("Widget/w1", "spec.mode", "for-"+s.installed)
		s.has("ValidatingWebhookConfiguration/${NS}-guard", "webhooks.0.failurePolicy", "Fail")
		s.has(admissionRef, "webhooks.0.failurePolicy", "Fail")
		s.reconciles()
	}
}
