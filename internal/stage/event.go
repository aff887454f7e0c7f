package stage

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/kube"
	"belay/internal/record"
)

// announce emits the latest state as an Event: about the record until the run writes, and then about the release.
// The record is the truth, so an Event is sent once and may be lost.
func (s *Session) announce(ctx context.Context) {
	r := s.Record
	about := kube.Ref{APIVersion: "v1", Kind: "Secret", Namespace: s.Records.Namespace, Name: r.Name()}
	if r.Wrote() {
		about = s.Ledger().Ref(r.Target.Revision)
	}
	rung, kind, reason := r.Ladder[len(r.Ladder)-1], corev1.EventTypeNormal, "Belay"
	if slices.Contains([]record.State{record.Blocked, record.Failed, record.RolledBack, record.OutcomeUnknown}, rung.State) {
		kind = corev1.EventTypeWarning
	}
	for word := range strings.SplitSeq(string(rung.State), "-") {
		reason += strings.ToUpper(word[:1]) + word[1:]
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := kube.For[corev1.Event](s.Cluster, kube.Events, about.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: r.Name() + ".", Annotations: map[string]string{kube.RunAnnotation: r.Run}},
		InvolvedObject: corev1.ObjectReference{APIVersion: about.APIVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name},
		Type:           kind, Reason: reason, Source: corev1.EventSource{Component: kube.FieldManager},
		Message:        fmt.Sprintf("Run %s, %s, is %s: %.700s", r.Run, Describe(r), rung.State, strings.Join(rung.Evidence, "; ")),
		FirstTimestamp: metav1.NewTime(rung.Time), LastTimestamp: metav1.NewTime(rung.Time), Count: 1,
	}, kube.Write{})
	if err != nil {
		slog.Debug("No Event was emitted: " + err.Error())
	}
}
