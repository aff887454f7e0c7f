package desk

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/agent/usage"
	"belay/internal/blob"
	"belay/internal/finding"
	"belay/internal/home"
	"belay/internal/kube"
)

const (
	questionType = corev1.SecretType("belay/question")
	questionKey  = "question.json"
	answerKey    = "answer.json.gz"
)

// Topic is one of the few things that a step can ask about. None of them leads to a write.
type Topic string

// The topics.
const (
	// Usage counts what uses the question's terms.
	Usage Topic = "usage"
	// Events lists the warnings in the release's namespace.
	Events Topic = "events"
	// Plan simulates an upgrade to the question's version.
	Plan Topic = "plan"
)

// Question is untrusted, since the step writes it.
type Question struct {
	Topic   Topic
	Terms   []usage.Term
	Version string
}

// Answer has the field of the question's topic.
type Answer struct {
	Survey   usage.Survey
	Events   []string
	Findings []finding.Finding
}

// Answerer answers questions. All that it returns, its error too, must be masked.
type Answerer func(context.Context, Question) (Answer, error)

type reply struct {
	Answer Answer
	Error  string
}

// Ask leaves a question, and waits for the answer. It goes on waiting while a rollout's pod is replaced.
func (d Desk) Ask(ctx context.Context, question Question) (Answer, error) {
	text, err := json.Marshal(question)
	if err != nil {
		return Answer{}, err
	}
	meta := metav1.ObjectMeta{Name: d.Name + "-" + strings.ToLower(rand.Text()), Labels: map[string]string{deskLabel: d.Name}}
	if err := home.PutSecret(ctx, d.Client, d.Namespace, &corev1.Secret{ObjectMeta: meta, Type: questionType, Data: map[string][]byte{questionKey: text}}); err != nil {
		return Answer{}, err
	}
	var given reply
	err = d.secrets().Await(ctx, kube.Named(meta.Name), func(live []*corev1.Secret) (done bool, err error) {
		if done = len(live) > 0 && answered(live[0]); done {
			given, err = unpack[reply](bytes.NewReader(live[0].Data[answerKey]))
		}
		return done, err
	})
	switch {
	case err != nil:
		return Answer{}, fmt.Errorf("waiting for the rollout's answer: %w", err)
	case given.Error != "":
		return Answer{}, errors.New(given.Error)
	}
	return given.Answer, nil
}

// Serve answers one question after another, until the context ends or the namespace is out of reach.
func (d Desk) Serve(ctx context.Context, answer Answerer) error {
	questions := kube.Selection{Labels: deskLabel + "=" + d.Name, Fields: "type=" + string(questionType)}
	for {
		var open []*corev1.Secret
		err := d.secrets().Await(ctx, questions, func(live []*corev1.Secret) (bool, error) {
			open = slices.DeleteFunc(live, answered)
			return len(open) > 0, nil
		})
		if err != nil {
			return err
		}
		packed, err := replyTo(ctx, open[0].Data[questionKey], answer)
		if err != nil {
			return err
		}
		open[0].Data = map[string][]byte{answerKey: packed}
		if err := home.PutSecret(ctx, d.Client, d.Namespace, open[0]); err != nil {
			return err
		}
	}
}

func answered(question *corev1.Secret) bool { return len(question.Data[answerKey]) > 0 }

func replyTo(ctx context.Context, text []byte, answer Answerer) ([]byte, error) {
	var question Question
	var given reply
	err := json.Unmarshal(text, &question)
	if err == nil {
		given.Answer, err = answer(ctx, question)
	}
	if err != nil {
		given = reply{Error: err.Error()}
	}
	packed, err := pack(given)
	if len(packed) > blob.ChunkSize {
		return pack(reply{Error: "the answer is too large to be handed over"})
	}
	return packed, err
}
