package desk

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/agent/evidence"
	"belay/internal/blob"
	"belay/internal/kube"
	"belay/internal/source"
	"belay/internal/testcluster"
)

func newDesk(t *testing.T) Desk {
	server := testcluster.Shared(t)
	client, err := kube.New(server.Config())
	require.NoError(t, err)
	return Desk{Client: client, Namespace: server.Namespace(t), Name: "review-1"}
}

// noise does not pack into one Secret.
func noise() string {
	var text strings.Builder
	for text.Len() < 2*blob.ChunkSize {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestABriefingOfAnySizeIsThereUntilItsOwnDeskIsCleared(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	other := d
	other.Name = "review-2"
	long := noise()
	require.NoError(t, d.Brief(ctx, Briefing{Case: &evidence.Case{Notes: []source.Note{{Text: long}}}}))
	require.NoError(t, other.Brief(ctx, Briefing{}))
	require.NoError(t, other.Clear(ctx))

	briefing, err := d.Briefing(ctx)
	require.NoError(t, err)
	assert.True(t, briefing.Case.Notes[0].Text == long, "the notes have changed")
	_, err = other.Briefing(ctx)
	assert.ErrorContains(t, err, "not found")
}

func TestEachQuestionGetsItsAnswerOrItsError(t *testing.T) {
	d := newDesk(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- d.Serve(ctx, func(_ context.Context, q Question) (Answer, error) {
			switch q.Topic {
			case Events:
				return Answer{Events: []string{noise()}}, nil
			case Plan:
				return Answer{Events: []string{q.Version}}, nil
			default:
				return Answer{}, errors.New("no such topic")
			}
		})
	}()

	_, err := d.Ask(ctx, Question{Topic: "secrets"})
	require.EqualError(t, err, "no such topic")
	_, err = d.Ask(ctx, Question{Topic: Events})
	require.ErrorContains(t, err, "too large")
	answer, err := d.Ask(ctx, Question{Topic: Plan, Version: "1.2.3"})
	require.NoError(t, err)
	assert.Equal(t, []string{"1.2.3"}, answer.Events)
	stop()
	require.Error(t, <-served)

	require.NoError(t, d.Clear(t.Context()))
	left, err := d.secrets().List(t.Context(), kube.Selection{})
	require.NoError(t, err)
	assert.Empty(t, left)
}
