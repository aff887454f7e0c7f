//go:build e2e

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/testcluster"
)

const usualSize = 1500

func BenchmarkObjects(b *testing.B) {
	s := newStock(b, 1, *objects, usualSize)
	of := fmt.Sprintf(", %d objects", s.each)
	migration := func(b *testing.B, work string, w stopwatch, goal float64) {
		knative := testcluster.Tool(b, "knative-migrate")
		sides := inTurn(
			func() timing { return s.migrate(b, w) },
			func() timing {
				s.store(b, oldVersion)
				took, _ := w.measure(b, knative, "--kube-api-qps=100000", "--kube-api-burst=100000", s.crds()[0])
				s.confirmMigrated(b)
				return took
			})
		faster(work+of, sides[0], "knative-migrate", sides[1], goal)
	}
	b.Run("migrate", func(b *testing.B) { migration(b, "crd-migrate", s.stopwatch, 2) })
	b.Run("distant", func(b *testing.B) {
		migration(b, "crd-migrate, 10 ms further away", s.with("KUBECONFIG="+distant(b, s.cluster.Kubeconfig, 10*time.Millisecond)), 6)
	})
	b.Run("backup", func(b *testing.B) {
		s.store(b, newVersion)
		sides := inTurn(
			func() timing { return s.backUp(b, s.with("BELAY_CRDS="+s.crds()[0])) },
			func() timing {
				took, output := s.measure(b, "kubectl", "get", s.crds()[0], "--all-namespaces", "--output=yaml")
				require.Equal(b, s.each, strings.Count(output, "    name: widget-"))
				return took
			})
		faster("backup"+of, sides[0], "kubectl get -o yaml", sides[1], 5)
	})
	b.Run("plan", func(b *testing.B) {
		s.store(b, newVersion)
		manifests := s.manifests(b)
		sides := inTurn(
			func() timing {
				w := s.begin(b, s.successor())
				defer w.run(b, step("rollback"))
				return s.plan(b, w)
			},
			func() timing {
				took, output := s.measure(b, "kubectl", "apply", "--server-side", "--dry-run=server", "--filename", manifests)
				require.Equal(b, s.each, strings.Count(output, "serverside-applied (server dry run)"))
				return took
			})
		faster("plan"+of, sides[0], "kubectl apply --dry-run=server", sides[1], 15)
	})
	b.Run("neighbour", func(b *testing.B) {
		awaitCalm(b)
		idle := s.neighbour(b)
		time.Sleep(3 * time.Second)
		before := idle()
		for _, concurrency := range []string{"32", "4"} {
			s.store(b, oldVersion)
			busy := !awaitCalm(b)
			during := s.neighbour(b)
			took, _ := s.with("BELAY_CRDS="+s.crds()[0], "BELAY_CONCURRENCY="+concurrency).run(b, step("crd-migrate"))
			p99 := during()
			took.busy = busy
			s.confirmMigrated(b)
			row{
				work: "Another client's reads during crd-migrate at concurrency " + concurrency + of, belay: took.String(),
				result: fmt.Sprintf("p99 %d ms, from %d ms when idle", p99.Milliseconds(), before.Milliseconds()),
			}.print()
		}
	})
}

func (s *stock) migrate(b *testing.B, w stopwatch) timing {
	s.store(b, oldVersion)
	took, _ := w.with("BELAY_CRDS="+strings.Join(s.crds(), ",")).step(b, "crd-migrate")
	s.confirmMigrated(b)
	return took
}

func (s *stock) backUp(b *testing.B, w stopwatch) timing {
	took, result := w.step(b, "backup")
	require.EqualValues(b, s.total(), result.Get("backup.counts.customResources").Int())
	return took
}

// plan needs a run towards the successor.
func (s *stock) plan(b *testing.B, w stopwatch) timing {
	took, result := w.step(b, "plan")
	for _, name := range s.crds() {
		examples := result.Get(fmt.Sprintf("findings.#(id==%q).examples", finding.ID(finding.ValueDefaulted, name+":spec.mode"))).Array()
		require.Len(b, examples, 1, result.Raw)
		require.Contains(b, examples[0].Str, nameOf(s.each-1))
	}
	return took
}

// manifests is JSON, which kubectl reads faster than YAML.
func (s *stock) manifests(b *testing.B) string {
	var all []byte
	for i := range s.each {
		all = fmt.Appendf(all, `{"apiVersion":"%s/%s","kind":%q,"metadata":{"name":%q,"namespace":%q,"labels":{"app":"shop","tier":"data"}},"spec":%s}`+"\n",
			group, newVersion, s.kinds[0], nameOf(i), namespace, s.spec(i))
	}
	return fileOf(b, "objects.json", all)
}

// neighbour reads an object 50 times a second, until the function that it returns gives the 99th percentile of the waits.
func (s site) neighbour(b *testing.B) func() time.Duration {
	var waits []time.Duration
	stop, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		for ticks := time.Tick(20 * time.Millisecond); ; {
			began := time.Now()
			_, err := kube.For[metav1.PartialObjectMetadata](s.client, kube.ConfigMaps, namespace).Get(b.Context(), release)
			if err != nil {
				ended <- err
				return
			}
			waits = append(waits, time.Since(began))
			select {
			case <-stop:
				ended <- nil
				return
			case <-ticks:
			}
		}
	}()
	return func() time.Duration {
		close(stop)
		require.NoError(b, <-ended)
		slices.Sort(waits)
		return waits[len(waits)*99/100]
	}
}
