//go:build e2e

package failures

import (
	"errors"
	"fmt"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

const workerImage = "spec.template.spec.containers.0.image"

// valuesKinds report success, and drop something that the user set.
var valuesKinds = []kind{
	{"Values are carried over wrongly", []scenario{
		{name: "a new value is given with the upgrade", play: func(s *scene) {
			s.install(tunable(installed), "replicas: 2")
			s.values = "{note: given}"
			s.upgradesQuietly(withMetrics)
			s.has(workerRef, "spec.replicas", "2")
			s.has(workerRef, workerImage, "${IMAGE}:"+target)
			s.has("ConfigMap/metrics", "data.[port,note]", `["9090","given"]`)
		}},
		{name: "the user pinned the image", play: func(s *scene) {
			s.install(tunable(installed), "tag: "+installed)
			s.warns(withMetrics, "image")
		}},
		{name: "the user set nothing", harmless: true, play: func(s *scene) {
			s.install(tunable(installed))
			s.upgradesQuietly(withMetrics)
			s.has(workerRef, workerImage, "${IMAGE}:"+target)
			s.has("ConfigMap/metrics", "data.[port,note]", `["9090","default"]`)
		}},
	}},

	{"A renamed value is ignored", []scenario{
		{name: "the key moves, until the user moves it too", play: func(s *scene) {
			s.install(withSettings(bare(installed), "watch: '{{ .Values.watchNamespace }}'").WithValues("watchNamespace: all"), "watchNamespace: shop")
			next := withSettings(bare(target), "watch: '{{ .Values.controller.watchNamespace }}'").WithValues("controller: {watchNamespace: all}")
			if s.refuses(next, "watchNamespace"); !s.over() {
				s.values = "{watchNamespace: null, controller: {watchNamespace: shop}}"
				s.upgrades(next)
			}
			s.has(settingsRef, "data.watch", "shop")
		}},
		{name: "a strict schema rejects a dead key", play: func(s *scene) {
			s.install(bare(installed), "deadKey: 1")
			s.stops(bare(target).With("values.schema.json", `{"type": "object", "additionalProperties": false}`), "deadKey")
		}},
		{name: "a free-form map, and a key that was always dead", harmless: true, play: func(s *scene) {
			current := withSettings(bare(installed), "labels: {{ toJson .Values.labels | quote }}").WithValues("labels: {}")
			s.install(current, "{labels: {team: shop}, deadKey: 1}")
			s.upgradesQuietly(current.At(target))
			s.has(settingsRef, "data.labels", `{"team":"shop"}`)
		}},
	}},

	{"A hand edit is reverted", []scenario{
		{name: "on a release that Helm 3 installed", play: keepsHotfix("helm3", func(s *scene) { s.upgrades(hotfixable(target, "slow")) })},
		{name: "on a release that Helm 4 installed", play: keepsHotfix("helm4", func(s *scene) { s.upgrades(hotfixable(target, "slow")) })},
		{name: "by the rollback", play: keepsHotfix("helm3", func(s *scene) { s.rollsBack(broken(hotfixable(target, "safe"))) })},
		{name: "the upgrade changes the same field", play: func(s *scene) {
			s.HelmCLI = "helm3"
			s.install(hotfixable(installed, "slow"))
			s.Patch(settingsRef, "data: {mode: hotfix}")
			s.warns(hotfixable(target, "safe"), "settings", "mode")
			s.has(settingsRef, "data.mode", "safe")
		}},
		{name: "nothing was edited", harmless: true, play: func(s *scene) {
			s.HelmCLI = "helm3"
			s.install(hotfixable(installed, "slow"))
			s.upgradesQuietly(hotfixable(target, "safe"))
			s.has(settingsRef, "data.mode", "safe")
			s.has("Widget/w1", "spec.mode", "safe")
		}},
	}},

	{"A post-renderer is forgotten", []scenario{
		{name: "it patched the installed manifest", play: func(s *scene) {
			s.installPostRendered("s/slow/patched/")
			s.refuses(hotfixable(target, "slow"), "settings")
			s.has(settingsRef, "data.mode", "patched")
		}},
		{name: "it changed nothing", harmless: true, play: func(s *scene) {
			s.installPostRendered("s/absent/patched/")
			s.upgradesQuietly(hotfixable(target, "slow"))
		}},
	}},

	{"The chart changes between plan and apply", []scenario{
		{name: "its tag is pushed again", belayOnly: true, play: func(s *scene) {
			s.afterPlan = func() { s.Push(withSettings(bare(target), "bytes: swapped")) }
			s.upgradesFromRegistry()
		}},
		{name: "its repository vanishes, and the upgrade fails", belayOnly: true, play: func(s *scene) {
			s.install(bare(installed))
			repository := s.Repository(bare(installed), broken(bare(target)))
			s.afterPlan = repository.Close
			o := s.runStage(harness.Env{"BELAY_CHART": repository.URL + "/widget"})
			s.judge(o, target, rolledBack)
			s.explains(o, "the widget index is corrupt")
		}},
		{name: "it stays", harmless: true, belayOnly: true, play: (*scene).upgradesFromRegistry},
	}},
}

func tunable(version string) chart.Chart {
	template := edited(worker, "replicas: 1", "replicas: {{ .Values.replicas }}", ".Chart.AppVersion", ".Values.tag")
	return bare(version, template).WithValues("{replicas: 1, tag: " + version + "}")
}

var withMetrics = tunable(target).
	With("templates/metrics.yaml", configMap("metrics", "port: '{{ .Values.metrics.port }}', note: '{{ .Values.note }}'")).
	WithValues("{metrics: {port: 9090}, note: default}")

// hotfixable sets the mode in the settings and in a bundled Widget.
func hotfixable(version, mode string) chart.Chart {
	return withCRD(withSettings(bare(version, widget("v1", "mode: "+mode)), "mode: "+mode), chart.CRD{})
}

func keepsHotfix(helmCLI string, upgrade func(*scene)) func(*scene) {
	return func(s *scene) {
		s.HelmCLI = helmCLI
		s.install(hotfixable(installed, "slow"))
		s.Patch(settingsRef, "data: {mode: hotfix}")
		s.Patch("Widget/w1", "spec: {mode: hotfix}")
		upgrade(s)
		s.blame(dataLost, errors.Join(s.Has(settingsRef, "data.mode", "hotfix"), s.Has("Widget/w1", "spec.mode", "hotfix")))
	}
}

func (s *scene) installPostRendered(script string) {
	s.T.Helper()
	s.HelmCLI, s.installed = "helm3", installed
	s.Install(hotfixable(installed, "slow"), "--post-renderer=sed", "--post-renderer-args="+script)
}

func (s *scene) upgradesFromRegistry() {
	s.install(bare(installed))
	o := s.runStage(harness.Env{"BELAY_CHART": s.Push(withSettings(bare(target), "bytes: planned"))})
	s.judge(o, target, upgraded)
	s.has(settingsRef, "data.bytes", "planned")
	detect := o.stage.Results[0]
	facts := fmt.Sprintln(detect.Fact("installed.version"), detect.Fact("target.version"), detect.Fact("target.digest"))
	s.blame(misreported, s.mentions(facts, []string{installed + " " + target + " sha256:"}))
}
