//go:build e2e

package failures

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

var reselectedWorker = edited(worker, "{app: worker}", "{app: worker, tier: control}")

// refusalKinds fail half-way, when the cluster refuses a part of the upgrade.
var refusalKinds = []kind{
	{"An immutable field changes", []scenario{
		{name: "a selector, until replacing is accepted", play: func(s *scene) {
			s.install(bare(installed, worker))
			if o := s.refuses(bare(target, reselectedWorker), "worker", "selector"); !s.over() {
				s.accept(o)
				s.upgrades(bare(target, reselectedWorker))
			}
			s.runsOneWorker()
		}},
		{name: "a replaced Deployment crashes", belayOnly: true, play: func(s *scene) {
			s.install(bare(installed, worker))
			next := bare(target, edited(crashingWorker, "{app: worker}", "{app: worker, tier: control}"))
			s.accept(s.refuses(next, "worker"))
			s.summary = ""
			s.rollsBack(next, "the widget index is corrupt")
			s.has(workerRef, "spec.selector.matchLabels", `{"app":"worker"}`)
			s.runsOneWorker()
		}},
		{name: "a binding's role", play: func(s *scene) {
			const binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: readers}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}"
			s.install(bare(installed, binding))
			s.refuses(bare(target, edited(binding, "view", "edit")), "readers")
		}},
		{name: "a CRD's scope, even if that is accepted", play: func(s *scene) {
			s.install(bare(installed, widgets))
			objects := s.populate()
			next := bare(target, chart.CRD{ClusterScoped: true}.YAML())
			if o := s.refuses(next, "widgets.${GROUP}", "Namespaced"); !s.over() {
				s.accept(o)
				s.stops(next)
			}
			s.keeps(objects...)
		}},
		{name: "only the pods' labels change", harmless: true, play: func(s *scene) {
			s.install(bare(installed, worker))
			deployment := s.Get(workerRef)
			s.upgradesQuietly(bare(target, edited(worker, " labels: {app: worker}", " labels: {app: worker, tier: control}")))
			s.keeps(deployment)
			s.runsOneWorker()
		}},
	}},

	{"Size limits", []scenario{
		{name: "a CRD of 300 KiB", manifests: true, play: func(s *scene) {
			w1 := s.underSchema(chart.CRD{}, "size: 1", "")
			s.upgrades(bare(target, chart.CRD{Spec: chart.DefaultSpec + ", color: {type: string, description: " + strings.Repeat("hue", 100<<10) + "}"}.YAML()))
			s.keeps(w1)
			s.has(harness.WidgetCRD, colorType, "string")
		}},
		{name: "a release record over 1 MiB", play: func(s *scene) {
			s.install(bare(installed, widgets))
			s.populate()
			noise := make([]byte, 1200<<10)
			_, err := rand.NewChaCha8([32]byte{}).Read(noise)
			require.NoError(s.T, err)
			s.refuses(bare(target, withColor.YAML()).With("files/dashboard.txt", base64.StdEncoding.EncodeToString(noise)))
		}},
		{name: "2 MiB that compress well", harmless: true, play: func(s *scene) {
			s.install(bare(installed))
			s.upgradesQuietly(bare(target).With("files/dashboard.txt", strings.Repeat("panel\n", 350<<10)))
		}},
	}},

	{"The API server refuses a part", []scenario{
		{name: "the second CRD has an unknown CEL function", play: func(s *scene) {
			s.install(bare(installed, widgets, gadgets))
			s.populate()
			s.refuses(bare(target, withColor.YAML(), chart.CRD{Kind: "Gadget", Rule: "self.size.isPrime()"}.YAML()), "gadgets.${GROUP}", "isPrime")
			s.has(harness.WidgetCRD, colorType, "")
		}},
		{name: "a role gains a verb that the runner lacks", play: func(s *scene) {
			s.installAsRunner()
			s.refuses(bare(target, withColor.YAML(), clusterRole("get, approve")), "${NS}-reader")
			s.has(harness.WidgetCRD, colorType, "")
		}},
		{name: "the rule is valid, and the runner has the verb", harmless: true, play: func(s *scene) {
			s.installAsRunner()
			s.upgradesQuietly(bare(target, chart.CRD{Rule: "self.size > 0"}.YAML(), clusterRole("get, list")))
			s.has("ClusterRole/${NS}-reader", "rules.0.verbs", `["get","list"]`)
		}},
	}},

	{"A hook or an image cannot run", []scenario{
		{name: "a post-upgrade Job's image is missing", play: func(s *scene) {
			s.install(bare(installed))
			s.stops(bare(target, edited(hookJob("post-upgrade", "--help"), ":operand", ":withdrawn")), "withdrawn")
		}},
		{name: "the installed image is gone, and the upgrade fails", play: func(s *scene) {
			image := s.Expand("${REGISTRY}/${NS}/worker:" + installed)
			require.NoError(s.T, crane.Copy(s.Image+":operand", image, crane.Insecure))
			pulling := func(manifest string) string {
				return edited(manifest, "replicas: 1", "strategy: {type: Recreate}", "- name: worker", "- name: worker\n          imagePullPolicy: Always")
			}
			s.install(bare(installed, edited(pulling(worker), "${IMAGE}", "${REGISTRY}/${NS}/worker")))
			require.NoError(s.T, crane.Delete(image, crane.Insecure))
			s.stops(bare(target, pulling(crashingWorker)))
			s.runsOneWorker()
		}},
		{name: "the post-upgrade Job runs", harmless: true, play: func(s *scene) {
			s.install(bare(installed))
			o := s.upgrades(bare(target, hookJob("post-upgrade", "--help")))
			s.has("Job/migrate", "status.succeeded", "1")
			if !s.over() {
				s.blame(misreported, s.mentions(o.stage.Results[1].Stdout, []string{"Job", "migrate"}))
			}
		}},
	}},
}

// runsOneWorker expects one ready pod, of the version in force, and no orphan.
func (s *scene) runsOneWorker() {
	s.T.Helper()
	s.holds(func() error {
		return s.Eventually(func() error {
			pods, err := s.List("Pod", "app=worker")
			if err != nil || len(pods) != 1 || !strings.HasSuffix(pods[0].Field("spec.containers.0.image"), ":"+s.installed) {
				return fmt.Errorf("%d pods run, and not just one of version %s (%v)", len(pods), s.installed, err)
			}
			return s.RolledOut()
		})
	})
}

func clusterRole(verbs string) string {
	return "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: '${NS}-reader'}, rules: [{apiGroups: ['${GROUP}'], resources: [widgets], verbs: [" + verbs + "]}]}"
}

// installAsRunner has upgrades run under an account that may write anything, but grant only what it holds.
func (s *scene) installAsRunner() {
	s.T.Helper()
	s.Env["KUBECONFIG"] = s.Account("[{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch, create, update, patch, delete]}]")
	s.install(bare(installed, widgets, clusterRole("get")))
	s.populate()
}
