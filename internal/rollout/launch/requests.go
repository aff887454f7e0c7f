package launch

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/home"
	"belay/internal/kube"
)

const (
	approvalLabel = "belay/approval"
	// AnswerAnnotation is where a person writes the answer to a request.
	AnswerAnnotation = "belay/approve"
)

// requests puts each question as a ConfigMap, which a person answers with an annotation.
type requests struct {
	home   home.Home
	key    string
	owners []metav1.OwnerReference
}

func (r requests) configMaps() kube.API[corev1.ConfigMap] {
	return kube.For[corev1.ConfigMap](r.home.Client, kube.ConfigMaps, r.home.Namespace)
}

func (r requests) Ask(ctx context.Context, q Question) (approved bool, err error) {
	command := fmt.Sprintf("kubectl -n %s annotate --overwrite configmap %s %s=", r.home.Namespace, q.Name, AnswerAnnotation)
	request := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: q.Name, Labels: q.Labels, OwnerReferences: r.owners},
		Immutable:  new(true),
		Data:       map[string]string{"title": q.Title, "request": q.Text, "approve": command + q.Token, "refuse": command + Refusal},
	}
	label(request, map[string]string{RolloutLabel: r.key, approvalLabel: "request"})
	if err := create(ctx, r.home.Client, r.configMaps(), q.Name, request); err != nil {
		return false, fmt.Errorf("asking for approval: %w", err)
	}
	slog.Info("To approve: " + request.Data["approve"])
	slog.Info("To refuse:  " + request.Data["refuse"])
	err = r.configMaps().Await(ctx, kube.Named(q.Name), func(live []*corev1.ConfigMap) (bool, error) {
		if len(live) == 0 {
			return true, nil
		}
		answer := strings.TrimSpace(live[0].Annotations[AnswerAnnotation])
		if approved = answer == q.Token; approved || answer == Refusal {
			return true, nil
		}
		if answer != "" {
			slog.Warn(fmt.Sprintf("The answer %.200q to %s does not name this digest and plan, so the rollout goes on waiting", answer, q.Name))
		}
		return false, nil
	})
	return approved, err
}

func (r requests) Withdraw(ctx context.Context, q Question) error {
	return r.home.Client.Settle(ctx, func(ctx context.Context) error { return r.configMaps().Delete(ctx, q.Name, metav1.DeleteOptions{}) })
}

// withdrawAll serves a rollout that has been cancelled, whose context has ended.
func (r requests) withdrawAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer cancel()
	return r.configMaps().Each(ctx, kube.Selection{Labels: RolloutLabel + "=" + r.key + "," + approvalLabel}, func(request *corev1.ConfigMap) error {
		return r.Withdraw(ctx, Question{Name: request.Name})
	})
}
