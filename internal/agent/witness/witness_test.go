package witness

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/agent/evidence"
	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/release"
	"belay/internal/stage"
	"belay/internal/step"
	"belay/internal/testcluster"
)

func TestTheOperatorsSecretsAreMaskedForTheModelAlone(t *testing.T) {
	server, shared := testcluster.Shared(t), &redact.Secrets{}
	client, err := kube.New(server.Config())
	require.NoError(t, err)
	const text = "production refused correct-horse"
	r := &record.Record{Release: release.ID{Name: "app", Namespace: server.Namespace(t)}, Steps: []record.StepRun{{Error: text}}}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Data: map[string][]byte{"tier": []byte("production")}}
	require.NoError(t, home.PutSecret(t.Context(), client, r.Release.Namespace, secret))
	w := &Witness{
		session: &stage.Session{Cluster: client, Record: r, Result: &stage.Result{Result: step.Result{Secrets: shared}}},
		facts:   &evidence.Case{Record: r, Plan: &record.Plan{}, Profile: &profile.Profile{Agent: profile.Agent{Model: profile.Model{Name: "scripted"}}}},
	}
	shared.Add("correct-horse")

	assert.Equal(t, "[redacted] refused [redacted]", w.Briefing(t.Context()).Case.Record.Steps[0].Error)
	assert.Equal(t, "production refused [redacted]", shared.Text(text))
}
