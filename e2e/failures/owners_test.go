//go:build e2e

package failures

import (
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

// ownerKinds report success, and another controller undoes it.
var ownerKinds = []kind{
	{"Another controller owns the install", []scenario{
		{name: "Flux, until it is suspended", play: func(s *scene) {
			s.install(bare(installed))
			owner := s.standIn("helm.toolkit.fluxcd.io", "v2", "HelmRelease")
			s.Apply("user", owner+"spec: {releaseName: widget}")
			s.Patch(settingsRef, "metadata: {labels: {helm.toolkit.fluxcd.io/name: platform, helm.toolkit.fluxcd.io/namespace: '${NS}'}}")
			if s.refuses(bare(target), "platform"); !s.over() {
				s.Apply("user", owner+"spec: {releaseName: widget, suspend: true}")
				s.upgrades(bare(target))
			}
		}},
		{name: "Argo CD", play: func(s *scene) {
			s.install(bare(installed))
			s.Apply("user", s.standIn("argoproj.io", "v1alpha1", "Application")+"spec: {syncPolicy: {automated: {selfHeal: true}}}")
			s.Patch(settingsRef, "metadata: {annotations: {argocd.argoproj.io/tracking-id: 'platform:/ConfigMap:${NS}/settings'}}")
			s.refuses(bare(target), "platform")
		}},
		{name: "OLM", play: func(s *scene) {
			s.install(bare(installed))
			s.Patch(settingsRef, "metadata: {labels: {olm.managed: 'true', olm.owner: platform, olm.owner.kind: ClusterServiceVersion, olm.owner.namespace: '${NS}'}}")
			s.refuses(bare(target), "platform")
		}},
		{name: "an unmarked one reverts the upgrade before promotion", belayOnly: true, play: func(s *scene) {
			s.install(bare(installed))
			env := harness.Env{"BELAY_CHART": s.Folder(bare(target))}
			require.Zero(s.T, s.Advance(env, harness.Steps[:6]...).Exit)
			s.Helm("rollback", s.Release, "1")
			s.summary = "does not promote"
			if s.Step("promote", env).Exit == harness.ExitDone {
				s.blame(falseSuccess, errors.New("a version that no longer runs was promoted"))
			}
			s.has(settingsRef, "data.version", installed)
		}},
		{name: "the objects only have the usual labels", harmless: true, play: func(s *scene) {
			s.install(bare(installed))
			s.Patch(settingsRef, "metadata: {labels: {app.kubernetes.io/instance: widget, app.kubernetes.io/part-of: platform}}")
			s.upgradesQuietly(bare(target))
		}},
	}},

	{"A package revision owns the CRD", []scenario{
		{name: "the upgrade changes the CRD", play: func(s *scene) {
			objects := s.installUnderPackage()
			s.refuses(withCRD(bare(target), withColor), "widgets.${GROUP}", "${NS}-revision")
			s.keeps(objects...)
		}},
		{name: "the upgrade leaves the CRD alone", harmless: true, play: func(s *scene) {
			objects := s.installUnderPackage()
			s.upgrades(withCRD(bare(target), chart.CRD{}))
			s.keeps(objects...)
			s.has(harness.WidgetCRD, "metadata.ownerReferences.0.name", "${NS}-revision")
		}},
	}},
}

// standIn makes a schemaless CRD in place of another tool's, and returns the head of a manifest for an object of it.
// On a cluster that has the real one, the case is skipped.
func (s *scene) standIn(group, version, kind string) string {
	s.T.Helper()
	crd := edited(chart.CRD{Kind: kind, Versions: []chart.Version{{Name: version}}, Annotations: "stand-in-for: '${NS}'"}.YAML(),
		"${GROUP}", group, "spec: {type: object,", "spec: {type: object, x-kubernetes-preserve-unknown-fields: true,")
	if err := s.Eventually(func() error {
		_, err := s.TryCreate(crd)
		return err
	}); err != nil {
		s.T.Skipf("the cluster has a %s of its own: %v", kind, err)
	}
	return fmt.Sprintf("apiVersion: %s/%s\nkind: %s\nmetadata: {name: platform}\n", group, version, kind)
}

func (s *scene) installUnderPackage() []harness.Object {
	s.T.Helper()
	revision := s.Create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: '${NS}-revision'}}")
	s.Create(ownedBy(revision, widgets))
	s.install(withCRD(bare(installed), chart.CRD{}))
	return s.populate()
}
