package verify

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/fault"
	"belay/internal/hook"
	"belay/internal/kube"
)

const issued = "{apiVersion: v1, kind: Secret, metadata: {name: issued, namespace: $NS, annotations: {example.test/widget-name: canary}}}"

var secretCheck = strings.Replace(canaryCheck, "size: 1", "size: 1, secretName: issued, logins: [{secretRef: {name: canary-login}}, {secretRef: {name: late}}]", 1)

func (s *scene) secretsLeft() (names []string) {
	secrets, err := kube.For[metav1.PartialObjectMetadata](s.client, kube.Secrets, s.subject.Namespace).List(s.t.Context(), kube.Selection{})
	require.NoError(s.t, err)
	for _, secret := range secrets {
		names = append(names, secret.Name)
	}
	return names
}

func TestOnlyTheSecretThatWasMadeForACanaryGoesWithIt(t *testing.T) {
	s := newScene(t, secretCheck)
	s.apply("{apiVersion: v1, kind: Secret, metadata: {name: canary-login, namespace: $NS}}")
	b := s.survey()
	s.apply(issued)
	s.apply("{apiVersion: v1, kind: Secret, metadata: {name: late, namespace: $NS}}")

	_, err := s.prove(b, patience)
	require.NoError(t, err)
	assert.Equal(t, []string{"canary-login", "late"}, s.secretsLeft())
}

func TestACanarysSecretIsKnownAfterTheCanaryIsGone(t *testing.T) {
	s := newScene(t, secretCheck)
	s.survey()
	s.apply(issued)
	k := checker{client: s.client, subject: s.subject, Check: s.subject.Checks[0]}
	require.NoError(t, k.secrets().claim(t.Context(), s.find("canary")))
	require.NoError(t, hook.Remove(t.Context(), s.client, s.find("canary"), patience))

	_, err := Observe(t.Context(), s.client, s.subject)
	require.NoError(t, err)
	require.NoError(t, Cleanup(t.Context(), s.client, s.subject))
	assert.Empty(t, s.secretsLeft())
}

func TestASecretThatAnotherCanaryLeftIsRefusedAndKept(t *testing.T) {
	s := newScene(t, secretCheck)
	s.apply(issued)
	_, err := Observe(t.Context(), s.client, s.subject)
	require.ErrorIs(t, err, fault.ErrBadInput)
	require.ErrorContains(t, err, "Secret issued")
	require.NoError(t, Cleanup(t.Context(), s.client, s.subject))
	assert.Equal(t, []string{"issued"}, s.secretsLeft())
}
