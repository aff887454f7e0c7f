package hook

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/release"
	"belay/internal/testcluster"
)

const patience = 2 * time.Minute

var errKilled = errors.New("killed")

// scene is a namespace, a journal, and a stand-in for the kubelet that ends each pod as its image's tag says.
type scene struct {
	t         *testing.T
	client    *kube.Client
	namespace string

	mu      sync.Mutex
	facts   map[string]bool
	started []string
	// writesLeft, if not negative, counts down to the write, in the cluster or the journal, at which the process dies.
	writesLeft int
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	cluster := testcluster.Shared(t)
	c, err := kube.New(cluster.Config())
	require.NoError(t, err)
	s := &scene{t: t, client: c, namespace: cluster.Namespace(t), facts: map[string]bool{}, writesLeft: -1}
	c.Fence = func(context.Context) error { return s.survive() }
	statuses := map[string]string{
		"ok":      `{"phase":"Succeeded"}`,
		"fail":    `{"phase":"Failed","containerStatuses":[{"name":"c","state":{"terminated":{"exitCode":3,"reason":"Error"}}}]}`,
		"hang":    `{"phase":"Running"}`,
		"missing": `{"containerStatuses":[{"name":"c","image":"x","state":{"waiting":{"reason":"ErrImagePull","message":"x: not found"}}}]}`,
	}
	pods, seen := kube.For[corev1.Pod](c.Unfenced(), kube.Pods, s.namespace), map[types.UID]bool{}
	go func() {
		_ = pods.Await(t.Context(), kube.Selection{}, func(all []*corev1.Pod) (bool, error) {
			for _, p := range all {
				if name, tag, _ := strings.Cut(p.Spec.Containers[0].Image, ":"); !seen[p.UID] {
					seen[p.UID] = true
					s.mu.Lock()
					s.started = append(s.started, name)
					s.mu.Unlock()
					_, _ = pods.Patch(t.Context(), p.Name, types.MergePatchType, []byte(`{"status":`+statuses[tag]+"}"), kube.Write{Subresource: "status"})
				}
			}
			return false, nil
		})
	}()
	return s
}

func (s *scene) survive() error {
	if s.writesLeft == 0 {
		return errKilled
	}
	s.writesLeft--
	return nil
}

func (s *scene) Done(key string) bool { return s.facts[key] }

func (s *scene) MarkDone(_ context.Context, key string) error {
	err := s.survive()
	s.facts[key] = err == nil
	return err
}

func (s *scene) ran() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.started
}

func (s *scene) parse(text string) (object map[string]any) {
	require.NoError(s.t, yaml.Unmarshal([]byte(text), &object))
	return object
}

func (s *scene) runJobs(timeout time.Duration, spec string, images ...string) error {
	var hooks []profile.Hook
	for _, image := range images {
		name, _, _ := strings.Cut(image, ":")
		hooks = append(hooks, profile.Hook{Name: name, Job: profile.Job{Spec: s.parse(`{template: {spec: {containers: [{name: c, image: "` + image + `"}]}}, ` + spec + "}")}})
	}
	return RunJobs(s.t.Context(), s.client, s, "run-1", "before-apply", s.namespace, hooks, timeout)
}

func (s *scene) jobs() []*batchv1.Job {
	jobs, err := kube.For[batchv1.Job](s.client, kube.Jobs, s.namespace).List(s.t.Context(), kube.Selection{})
	require.NoError(s.t, err)
	return jobs
}

func (s *scene) chartHook(kind, name string, weight int, rest string, policies ...string) release.Hook {
	object := &unstructured.Unstructured{Object: s.parse(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: %s}, %s}", kind, name, s.namespace, rest))}
	return release.Hook{Name: name, Kind: kind, Object: object, Events: []string{release.PreUpgrade}, Weight: weight, DeletePolicies: policies}
}

func (s *scene) podHook(name, tag string, weight int, policies ...string) release.Hook {
	return s.chartHook("Pod", name, weight, fmt.Sprintf(`spec: {restartPolicy: Never, containers: [{name: c, image: "%s:%s"}]}`, name, tag), policies...)
}

func (s *scene) runChart(run string, hooks ...release.Hook) error {
	return RunChartHooks(s.t.Context(), s.client, s, run, release.PreUpgrade, hooks, patience)
}

func (s *scene) find(h release.Hook) *unstructured.Unstructured {
	live, err := s.client.Find(s.t.Context(), kube.RefOf(h.Object))
	require.NoError(s.t, err)
	return live
}

// dyingAtEveryWrite lets each attempt make one write and die at the next, until one attempt ends by itself.
func (s *scene) dyingAtEveryWrite(attempt func() error) (deaths int, err error) {
	for ; ; deaths++ {
		s.writesLeft = 1
		if err := attempt(); !errors.Is(err, errKilled) {
			s.writesLeft = -1
			return deaths, err
		}
	}
}

func TestJobsRunOnceWhereverTheProcessDies(t *testing.T) {
	s := newScene(t)
	run := func() error { return s.runJobs(patience, "ttlSecondsAfterFinished: 0", "dump:ok", "split:ok") }
	deaths, err := s.dyingAtEveryWrite(run)
	require.NoError(t, err)
	assert.Equal(t, 7, deaths)
	require.Eventually(t, func() bool { return len(s.jobs()) == 0 }, patience, 100*time.Millisecond, "the Jobs get their time to live back")
	require.NoError(t, run())
	assert.Equal(t, []string{"dump", "split"}, s.ran())
}

func TestAFailedJobStopsThePhaseAndIsNotRepeated(t *testing.T) {
	s := newScene(t)
	err := s.runJobs(patience, "", "dump:fail", "split:ok")
	assert.ErrorContains(t, err, "before-apply hook dump")
	assert.ErrorContains(t, err, "exited with status 3")
	err = s.runJobs(patience, "", "dump:fail", "split:ok")
	assert.ErrorContains(t, err, "failed earlier in this run")
	assert.ErrorContains(t, err, "exited with status 3")
	assert.Equal(t, []string{"dump"}, s.ran())
}

func TestAJobThatIsGivenUpIsStopped(t *testing.T) {
	for image, tc := range map[string]struct {
		timeout time.Duration
		cause   string
	}{"dump:missing": {patience, "cannot pull image"}, "dump:hang": {2 * time.Second, "did not finish within 2s"}} {
		t.Run(image, func(t *testing.T) {
			s := newScene(t)
			assert.ErrorContains(t, s.runJobs(tc.timeout, "", image), tc.cause)
			assert.Empty(t, s.jobs())
		})
	}
}

func TestAJobDeletedUnseenIsNotRunTwice(t *testing.T) {
	s := newScene(t)
	s.writesLeft = 2
	require.ErrorIs(t, s.runJobs(patience, "", "dump:ok"), errKilled)
	s.writesLeft = -1
	require.NoError(t, kube.For[batchv1.Job](s.client, kube.Jobs, s.namespace).Delete(t.Context(), s.jobs()[0].Name, metav1.DeleteOptions{}))
	assert.ErrorContains(t, s.runJobs(patience, "", "dump:ok"), "deleted before its outcome was seen")
	assert.Equal(t, []string{"dump"}, s.ran())
}

func TestChartHooksFollowHelmWhereverTheProcessDies(t *testing.T) {
	s := newScene(t)
	config, kept := s.chartHook("ConfigMap", "config", -1, "", onSuccess), s.podHook("kept", "ok", 5)
	later := s.podHook("later", "ok", 0)
	later.Events = []string{release.PostUpgrade}
	hooks := []release.Hook{kept, s.podHook("b", "ok", 0, onSuccess), s.podHook("a", "ok", 0, onSuccess), config, later}
	_, err := s.dyingAtEveryWrite(func() error { return s.runChart("run-1", hooks...) })
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "kept"}, s.ran())
	assert.Nil(t, s.find(config))
	assert.Nil(t, s.find(hooks[1]))
	first := s.find(kept)
	require.NotNil(t, first)

	clear(s.facts)
	require.NoError(t, s.runChart("run-2", kept))
	assert.NotEqual(t, first.GetUID(), s.find(kept).GetUID(), "another run replaces it")
}

func TestAFailedChartHookIsClearedUpByPolicy(t *testing.T) {
	for policy, stays := range map[string]bool{onFailure: false, onSuccess: true} {
		t.Run(policy, func(t *testing.T) {
			s := newScene(t)
			config, failing := s.chartHook("ConfigMap", "config", 0, "", onSuccess), s.podHook("migrate", "fail", 1, policy)
			err := s.runChart("run-1", config, failing, s.podHook("never", "ok", 2))
			failure, _ := errors.AsType[*Failure](err)
			require.NotNil(t, failure, "%v", err)
			assert.Len(t, failure.Logs, 1)
			assert.Equal(t, stays, s.find(failing) != nil)
			assert.Nil(t, s.find(config))
			assert.Equal(t, []string{"migrate"}, s.ran())
		})
	}
}

func TestAChartHookReplacesOnlyWhatItsPolicyAllows(t *testing.T) {
	s := newScene(t)
	group := testcluster.Shared(t).Group(t)
	crd := release.Hook{Events: []string{release.PreUpgrade}, DeletePolicies: []string{"before-hook-creation", onSuccess}, Object: &unstructured.Unstructured{Object: s.parse(
		fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group))}}
	config := s.chartHook("ConfigMap", "config", 1, "", onFailure)
	require.NoError(t, s.runChart("run-1", crd, config))
	before := []types.UID{s.find(crd).GetUID(), s.find(config).GetUID()}

	clear(s.facts)
	assert.ErrorContains(t, s.runChart("run-2", crd, config), "already exists")
	assert.Equal(t, before, []types.UID{s.find(crd).GetUID(), s.find(config).GetUID()})
	assert.Nil(t, s.find(crd).GetDeletionTimestamp())
}
