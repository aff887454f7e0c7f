//go:build e2e

package failures

import (
	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

const workNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: '${NS}-work'}}"

// pruningKinds lose data because an object is deleted.
var pruningKinds = []kind{
	{"A CRD leaves the manifest", []scenario{
		{name: "it moves to crds/", manifests: true, play: crdMoves(withCRD(bare(target), chart.CRD{}))},
		{name: "it moves to a subchart's crds/", play: crdMoves(bare(target).WithSubchart(subchart("crds/widgets.yaml", widgets)))},
		{name: "it becomes a hook", play: crdMoves(bare(target, chart.CRD{Annotations: "helm.sh/hook: pre-install"}.YAML()))},
		{name: "a default turns it off", manifests: true, play: crdMoves(bare(target, "{{ if .Values.installCRDs }}\n"+widgets+"{{ end }}"))},
		{name: "it moves to a subchart's templates", harmless: true, manifests: true, play: crdMoves(bare(target).WithSubchart(subchart("templates/widgets.yaml", widgets)))},
	}},

	{"Rollback deletes a new CRD", []scenario{
		{name: "an object of it is made during a failing upgrade", manifests: true, play: func(s *scene) {
			s.install(bare(installed))
			var g1 harness.Object
			s.meanwhile = func() { g1 = s.Create(custom("Gadget", "v1", "g1", "size: 1")) }
			s.rollsBack(broken(bare(target, gadgets)), "gadgets.${GROUP}")
			s.keeps(g1)
			if !s.over() {
				s.upgrades(bare(fixed, gadgets))
				s.keeps(g1)
			}
		}},
		{name: "the upgrade that adds it works", harmless: true, manifests: true, play: func(s *scene) {
			s.install(bare(installed))
			s.upgradesQuietly(bare(target, gadgets))
			s.has(gadgetCRD, `status.conditions.#(type=="Established").status`, "True")
		}},
	}},

	{"Adoption arms a deletion", []scenario{
		{name: "a failing upgrade templates a CRD from crds/", manifests: true, play: adoptsAndFails()},
		{name: "the same with --take-ownership", play: adoptsAndFails("--take-ownership")},
		{name: "a failing upgrade adopts a user's ConfigMap", manifests: true, play: func(s *scene) {
			s.install(bare(installed))
			users := s.Create(configMap("shared", "key: value, own: precious"))
			s.helmFlags = []string{"--take-ownership"}
			s.stops(broken(bare(target, configMap("shared", "key: value"))))
			s.keeps(users)
		}},
		{name: "another release owns the CRD", manifests: true, play: func(s *scene) {
			s.install(bare(installed))
			s.installOther("widget-crds", widgets)
			w1 := s.Create(widget("v1", "size: 1"))
			s.refuses(bare(target, chart.CRD{Spec: chart.DefaultSpec + ", color: {type: string}"}.YAML()), "widget-crds")
			s.keeps(w1)
		}},
		{name: "a working upgrade templates a CRD from crds/", harmless: true, manifests: true, play: func(s *scene) {
			s.install(withCRD(bare(installed), chart.CRD{}))
			objects := s.populate()
			s.upgrades(bare(target, widgets))
			s.keeps(objects...)
		}},
	}},

	{"The former owner prunes what it handed over", []scenario{
		{name: "a CRD", manifests: true, play: handsOver(widgets, harness.WidgetCRD)},
		{name: "a ConfigMap", manifests: true, play: handsOver(configMap("shared", "key: value"), "ConfigMap/shared")},
		{name: "a ConfigMap that nobody took is removed", harmless: true, manifests: true, play: func(s *scene) {
			s.install(bare(installed, configMap("shared", "key: value")))
			s.upgradesQuietly(bare(target))
			s.lacks("ConfigMap/shared")
		}},
	}},

	{"An object that holds data leaves the chart", []scenario{
		{name: "a Namespace with a user's Secret", manifests: true, play: func(s *scene) {
			s.install(bare(installed, workNamespace))
			objects := []harness.Object{s.Get("Namespace/${NS}-work"), s.Create(withMetadata(credentials, "namespace: ${NS}-work"))}
			s.refuses(bare(target), "${NS}-work")
			s.keeps(objects...)
		}},
		{name: "a renamed volume claim", manifests: true, play: func(s *scene) {
			s.Create(volume("database"))
			s.Create(volume("renamed"))
			s.install(bare(installed, claim("database")))
			s.Await(func() error { return s.Has("PersistentVolumeClaim/database", "status.phase", "Bound") })
			database := s.Get("PersistentVolumeClaim/database")
			s.refuses(bare(target, claim("renamed")), "database")
			s.keeps(database)
		}},
		{name: "a volume", manifests: true, play: func(s *scene) {
			s.install(bare(installed, volume("database")))
			s.Await(func() error { return s.Has("PersistentVolume/${NS}-database", "status.phase", "Available") })
			database := s.Get("PersistentVolume/${NS}-database")
			s.refuses(bare(target), "${NS}-database")
			s.keeps(database)
		}},
		{name: "a bundled custom resource", manifests: true, play: func(s *scene) {
			s.install(withCRD(bare(installed, widget("v1", "size: 1")), chart.CRD{}))
			w1 := s.Get("Widget/w1")
			s.refuses(withCRD(bare(target), chart.CRD{}), "w1")
			s.keeps(w1)
		}},
		{name: "a Secret, until that is accepted", manifests: true, play: func(s *scene) {
			s.install(bare(installed, credentials))
			password := s.Get("Secret/credentials")
			o := s.refuses(bare(target), "credentials")
			s.keeps(password)
			if !s.over() {
				s.accept(o)
				s.upgrades(bare(target))
				s.lacks(password.Ref)
			}
		}},
		{name: "a Secret that is marked to be kept", harmless: true, manifests: true, play: func(s *scene) {
			s.install(bare(installed, withMetadata(credentials, keep)))
			password := s.Get("Secret/credentials")
			s.upgradesQuietly(bare(target))
			s.keeps(password)
		}},
	}},

	{"A new apiVersion is taken for a removal", []scenario{
		{name: "a bundled object goes from v1beta1 to v1", manifests: true, play: rebundles("v1beta1")},
		{name: "it stays at v1", harmless: true, manifests: true, play: rebundles("v1")},
	}},

	{"The wrong chart for the release", []scenario{
		{name: "another product with a higher version", manifests: true, play: func(s *scene) {
			s.install(bare(installed, widgets, credentials))
			objects := append(s.populate(), s.Get("Secret/credentials"))
			s.refuses(named("gizmo", bare(target)))
			s.keeps(objects...)
		}},
		{name: "another name, until it is accepted as a rename", belayOnly: true, play: func(s *scene) {
			s.install(bare(installed))
			if o := s.refuses(named("gizmo", bare(target)), "gizmo"); !s.over() {
				s.accept(o)
				s.upgrades(named("gizmo", bare(target)))
			}
		}},
		{name: "the same chart with its files renamed", harmless: true, manifests: true, play: func(s *scene) {
			s.install(bare(installed, widgets, credentials))
			objects := append(s.populate(), s.Get("Secret/credentials"))
			s.upgradesQuietly(bare(target, credentials, widgets))
			s.keeps(objects...)
		}},
	}},

	{"Recovery by uninstalling", []scenario{
		{name: "an upgrade is rejected three times", manifests: true, play: neverUninstalls(func(s *scene, next chart.Chart) {
			for range 3 {
				s.stops(next.With("templates/service.yaml", "{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {ports: [{port: 70000}]}}"), "70000")
			}
		})},
		{name: "an upgrade works", harmless: true, manifests: true, play: neverUninstalls(func(s *scene, next chart.Chart) { s.upgrades(next) })},
	}},
}

// populate returns the Widgets' CRD, a new Widget, and a ConfigMap that the Widget owns.
func (s *scene) populate() []harness.Object {
	s.T.Helper()
	w1 := s.Create(widget("v1", "size: 1"))
	return []harness.Object{s.Get(harness.WidgetCRD), w1, s.Create(ownedBy(w1, configMap("child", "key: value")))}
}

// installOther installs a second release, which takes over whatever of the manifest exists.
func (s *scene) installOther(release, manifest string, args ...string) {
	s.T.Helper()
	folder := s.Folder(named(release, chart.New(installed).With("templates/all.yaml", manifest)))
	s.Helm(append([]string{"install", release, folder, "--take-ownership", "--force-conflicts", "--disable-openapi-validation"}, args...)...)
}

func named(name string, c chart.Chart) chart.Chart {
	c.Name = name
	return c
}

func subchart(path, text string) chart.Chart {
	return named("parts", chart.New(installed).With(path, text))
}

// The volumes are never mounted, so their driver need not exist.
func volume(name string) string {
	return `{apiVersion: v1, kind: PersistentVolume, metadata: {name: '${NS}-` + name + `'}, spec: {storageClassName: '${NS}',
  capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], csi: {driver: '${GROUP}', volumeHandle: ` + name + `}}}`
}

func claim(name string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + name + `}, spec: {storageClassName: '${NS}',
  accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`
}

func crdMoves(next chart.Chart) func(*scene) {
	return func(s *scene) {
		s.install(bare(installed, widgets))
		objects := s.populate()
		s.upgrades(next)
		s.keeps(objects...)
	}
}

func adoptsAndFails(helmFlags ...string) func(*scene) {
	return func(s *scene) {
		s.install(withCRD(bare(installed), chart.CRD{}))
		objects := s.populate()
		s.helmFlags = helmFlags
		s.rollsBack(broken(bare(target, widgets)))
		s.keeps(objects...)
	}
}

func handsOver(manifest, ref string) func(*scene) {
	return func(s *scene) {
		s.install(bare(installed, manifest))
		objects := []harness.Object{s.Get(ref)}
		if ref == harness.WidgetCRD {
			objects = s.populate()
		}
		s.installOther("heir", manifest)
		s.upgrades(bare(target))
		s.keeps(objects...)
		s.has(ref, `metadata.annotations.meta\.helm\.sh/release-name`, "heir")
	}
}

func rebundles(oldVersion string) func(*scene) {
	return func(s *scene) {
		crd := versioned("v1beta1", "v1*")
		s.install(withCRD(bare(installed, widget(oldVersion, "size: 1")), crd))
		w1 := s.Get("Widget/w1")
		s.upgradesQuietly(withCRD(bare(target, widget("v1", "size: 1, mode: fast")), crd))
		s.keeps(w1)
		s.has(w1.Ref, "spec.mode", "fast")
	}
}

func neverUninstalls(upgrade func(s *scene, next chart.Chart)) func(*scene) {
	return func(s *scene) {
		current := bare(installed, widgets, withMetadata(configMap("uninstalled", ""), "annotations: {helm.sh/hook: pre-delete}"))
		s.install(current)
		objects := s.populate()
		upgrade(s, current.At(target))
		s.keeps(objects...)
		s.lacks("ConfigMap/uninstalled")
	}
}
