package verify

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/kube"
	"belay/internal/workload"
)

func TestAnElectionEndsWithARenewalThatWasSeen(t *testing.T) {
	s := newScene(t)
	operator := s.apply(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: op, namespace: $NS},
  spec: {selector: {matchLabels: {app: op}}, template: {metadata: {labels: {app: op}}, spec: {containers: [{name: c, image: registry.example/op}]}}}}`)
	s.subject.Objects = append(s.subject.Objects, operator)
	require.Eventually(t, func() bool {
		states, err := workload.Observe(t.Context(), s.client, s.subject.Objects)
		return err == nil && len(states[0].Pods()) == 1
	}, patience, 100*time.Millisecond)
	hold := func(holder string) kube.Ref {
		now := time.Now().UTC()
		return kube.RefOf(s.apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: op, namespace: $NS},
  spec: {holderIdentity: %s, acquireTime: %q, renewTime: %q}}`, holder, now.Format(metav1.RFC3339Micro), now.Add(time.Millisecond).Format(metav1.RFC3339Micro))))
	}
	b := Baseline{Workloads: []NotedWorkload{{Ref: kube.RefOf(operator), Leases: []kube.Ref{hold("earlier")}}}}
	elect := func(timeout time.Duration) *election {
		p := &prover{client: s.client, subject: s.subject, baseline: b}
		p.subject.Timeout = timeout
		return newElection(p)
	}
	assert.ErrorContains(t, elect(0).awaitHolders(t.Context()), "none of its pods holds and renews")

	watching := elect(patience)
	watching.sight(nil, time.Now())
	hold("op-0_a")
	require.NoError(t, watching.awaitHolders(t.Context()))
	require.NoError(t, watching.awaitRenewals(t.Context()))
	assert.Equal(t, []string{s.expand("pod op-0 holds and renews Lease/$NS/op")}, watching.prover.report.Evidence)

	late := elect(time.Second)
	require.NoError(t, late.awaitHolders(t.Context()))
	assert.ErrorContains(t, late.awaitRenewals(t.Context()), "none of its pods holds and renews", "that renewal came before the first look")
}
