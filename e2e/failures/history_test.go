//go:build e2e

package failures

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

// historyKinds wedge a release on Helm's own records.
var historyKinds = []kind{
	{"The release is stuck pending", []scenario{
		{name: "the last upgrade was killed during its wait", play: func(s *scene) {
			s.install(bare(installed, widgets))
			objects := s.populate()
			s.killUpgrade(bare(target, widgets, unreadyWorker))
			s.Env["BELAY_SETTLE_AFTER"] = "1s"
			s.blameRefusal(s.upgrades(bare(fixed, widgets)))
			s.keeps(objects...)
			s.lacks(workerRef)
		}},
		{name: "a live Helm operation is left alone", play: func(s *scene) {
			s.install(bare(installed))
			// Helm waits until the claim gets a volume.
			live := s.Command("helm4", "upgrade", s.Release, s.Folder(bare(target, claim("database"))), "--wait", "--timeout=30m")
			require.NoError(s.T, live.Start())
			s.Get("PersistentVolumeClaim/database")
			s.Await(func() error { return s.Has(settingsRef, "data.version", target) })
			before := s.Fingerprint()
			s.Env["BELAY_TIMEOUT"] = "30s"
			o := s.driver.upgrade(s, bare(fixed, claim("database")))
			s.blame(wedged, s.Unchanged(before))
			s.Create(volume("database"))
			s.blame(wedged, live.Wait())
			s.installed = target
			s.judge(o, fixed, refused)
		}},
		{name: "the last upgrade failed, and said so", harmless: true, play: func(s *scene) {
			s.install(bare(installed))
			s.failUpgrade(bare(target, unreadyWorker))
			s.upgrades(bare(fixed))
		}},
	}},

	{"Rollback trips on an object that survived", []scenario{
		{name: "a hook fails before the object is pruned", play: func(s *scene) {
			s.install(bare(installed, configMap("old", "key: value")))
			old := s.Get("ConfigMap/old")
			s.rollsBack(bare(target, configMap("new", ""), hookJob("pre-upgrade", "--flaw=crash")), "the widget index is corrupt")
			s.keeps(old)
			s.lacks("ConfigMap/new")
		}},
		{name: "a kept CRD left the manifest", play: func(s *scene) {
			s.install(bare(installed, chart.CRD{Annotations: "helm.sh/resource-policy: keep"}.YAML()))
			objects := s.populate()
			s.rollsBack(broken(withCRD(bare(target), chart.CRD{})))
			s.keeps(objects...)
			s.lacks(workerRef)
		}},
		{name: "the hook passes", harmless: true, play: func(s *scene) {
			s.install(bare(installed, configMap("old", "key: value")))
			s.upgrades(bare(target, configMap("new", "key: value"), hookJob("pre-upgrade", "--help")))
			s.has("Job/migrate", "status.succeeded", "1")
			s.has("ConfigMap/new", "data.key", "value")
			s.lacks("ConfigMap/old")
		}},
	}},

	{"Rollback picks a revision that never worked", []scenario{
		{name: "an upgrade fails after a failed rollback", play: func(s *scene) {
			s.failRollback()
			s.rollsBack(broken(bare(fixed)))
			s.lacks(workerRef)
		}},
		{name: "an upgrade works after a failed rollback", harmless: true, play: func(s *scene) {
			s.failRollback()
			s.upgrades(bare(fixed))
		}},
	}},

	{"The stored manifest names a removed API", []scenario{
		{name: "a bundled object's version is no longer served", play: func(s *scene) {
			w1 := s.installThenUnserve("v1beta1")
			s.blameRefusal(s.upgrades(onStable))
			s.keeps(w1)
		}},
		{name: "the same, and the upgrade fails", play: func(s *scene) {
			w1 := s.installThenUnserve("v1beta1")
			s.blameRefusal(s.rollsBack(broken(onStable)))
			s.keeps(w1)
		}},
		{name: "a bundled object's kind is gone", play: func(s *scene) {
			s.Create(gadgets)
			s.Create(custom("Gadget", "v1", "first", ""))
			s.install(bare(installed, custom("Gadget", "v1", "g1", "size: 1")))
			s.Delete(gadgetCRD)
			s.Await(func() error { return s.Gone(gadgetCRD) })
			s.blameRefusal(s.upgrades(bare(target)))
		}},
		{name: "no manifest names the version", harmless: true, play: func(s *scene) {
			w1 := s.installThenUnserve("v1")
			s.upgradesQuietly(onStable)
			s.keeps(w1)
		}},
	}},
}

// killUpgrade starts an upgrade that cannot end, and kills the tool once it has written its objects.
func (s *scene) killUpgrade(next chart.Chart) {
	s.T.Helper()
	if s.isPlainHelm() {
		command := s.Command("helm4", "upgrade", s.Release, s.Folder(next), "--rollback-on-failure")
		require.NoError(s.T, command.Start())
		s.Get(workerRef)
		require.NoError(s.T, command.Process.Kill())
		require.Error(s.T, command.Wait())
	} else {
		env := harness.Env{"BELAY_CHART": s.Folder(next)}
		require.Zero(s.T, s.Advance(env, "detect", "plan", "backup", "crd-migrate").Exit)
		apply := s.Start("apply", env)
		s.Get(workerRef)
		apply.Kill()
	}
	require.Equal(s.T, "[1.0.0 deployed 1.1.0 pending-upgrade]", fmt.Sprint(s.History()))
}

// failUpgrade leaves a failed revision, with its objects live.
func (s *scene) failUpgrade(next chart.Chart) {
	s.T.Helper()
	require.Error(s.T, s.Command("helm3", "upgrade", s.Release, s.Folder(next), "--wait", "--timeout=1s", "--disable-openapi-validation").Run())
	require.Equal(s.T, "[1.0.0 deployed 1.1.0 failed]", fmt.Sprint(s.History()))
}

// failRollback leaves the broken revision labelled as superseded, the label of one that worked.
func (s *scene) failRollback() {
	s.T.Helper()
	s.HelmCLI = "helm3"
	s.install(bare(installed))
	s.failUpgrade(bare(target, unreadyWorker))
	thaw := s.freeze("apiGroups: [''], resources: [configmaps], resourceNames: [settings]", configMap("settings", "probe: value"))
	require.Error(s.T, s.Command("helm3", "rollback", s.Release).Run())
	thaw()
	require.Equal(s.T, "[1.0.0 deployed 1.1.0 superseded 1.0.0 failed]", fmt.Sprint(s.History()))
}

var onStable = withCRD(bare(target, widget("v1", "size: 1")), versioned("v1beta1-", "v1*"))

// installThenUnserve bundles a Widget in the given version, and then stops serving v1beta1.
func (s *scene) installThenUnserve(version string) harness.Object {
	s.T.Helper()
	s.install(withCRD(bare(installed, widget(version, "size: 1")), versioned("v1beta1", "v1*")))
	s.Patch(harness.WidgetCRD, "[{op: replace, path: /spec/versions/0/served, value: false}]")
	s.Await(func() error { return s.Gone("Widget.v1beta1/w1") })
	return s.Get("Widget/w1")
}

// blameRefusal is for a cause that would refuse every later upgrade too.
func (s *scene) blameRefusal(o outcome) {
	s.T.Helper()
	if o.ending == refused {
		s.blame(wedged, fmt.Errorf("the release cannot be upgraded (%s)", o.stage))
	}
}
