package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/workload"
	"belay/internal/workload/pod"
)

const (
	// crashLoop is the number of restarts that fails a pod outside the soak, where it may restart to load a new certificate.
	crashLoop = 3
	// soakInterval is how often the soak asks the APIs and webhooks again.
	soakInterval = 15 * time.Second
)

var errFinished = errors.New("finished")

func (p *prover) soak(ctx context.Context, length time.Duration) error {
	slog.Info(fmt.Sprintf("Soaking for %s", length))
	err := p.guarded(ctx, 1, func(ctx context.Context) error {
		end := time.After(length)
		for {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-end:
				return nil
			case <-time.After(soakInterval):
			}
			if err := p.surfaceAnswers(ctx); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return fmt.Errorf("during the soak: %w", err)
	}
	if slices.ContainsFunc(p.report.Findings, func(f finding.Finding) bool { return strings.Contains(f.ID, string(finding.OperatorRestarted)) }) {
		p.saw(fmt.Sprintf("a soak of %s ended with only excused restarts", length))
	} else {
		p.saw(fmt.Sprintf("nothing restarted during a soak of %s", length))
	}
	return nil
}

// guarded runs work, and ends it with an error when one of the operator's pods has restarted that many times meanwhile.
func (p *prover) guarded(ctx context.Context, restarts int32, work func(context.Context) error) error {
	watch := restartWatch{limit: restarts}
	look := func(states []workload.State) (bool, error) {
		return false, p.blame(watch.update(states, p.baseline)...)
	}
	lookNow := func(ctx context.Context) error {
		states, err := workload.Observe(ctx, p.client, p.subject.Objects)
		if err == nil {
			_, err = look(states)
		}
		return err
	}
	if err := lookNow(ctx); err != nil {
		return err
	}
	err := together(ctx,
		func(ctx context.Context) error { return workload.Follow(ctx, p.client, p.subject.Objects, look) },
		func(ctx context.Context) error { return cmp.Or(work(ctx), errFinished) })
	if !errors.Is(err, errFinished) {
		return err
	}
	return lookNow(ctx)
}

// restartWatch counts restarts from its first look.
type restartWatch struct {
	limit int32
	first map[types.UID]int32
}

func (w *restartWatch) update(states []workload.State, b Baseline) []finding.Finding {
	starting := w.first == nil
	if starting {
		w.first = map[types.UID]int32{}
	}
	var faults []finding.Finding
	for _, state := range states {
		for _, p := range state.Pods() {
			if starting {
				w.first[p.UID] = pod.Restarts(p)
			}
			if pod.Restarts(p)-w.first[p.UID] < w.limit {
				continue
			}
			f := finding.Block(finding.OperatorRestarted, state.Ref.String(), state.Ref.String(),
				fmt.Sprintf("pod %s restarted: %s", p.Name, pod.Describe(p)), "Read the pod's last log lines, in the step's log or the report.")
			if b.restarted(p) {
				f = existing(f)
			}
			faults = append(faults, f)
		}
	}
	return faults
}

// restarted reports whether this very pod had restarted before the upgrade.
func (b Baseline) restarted(p *corev1.Pod) bool {
	return slices.ContainsFunc(b.Workloads, func(w NotedWorkload) bool {
		return slices.ContainsFunc(w.Pods, func(was NotedPod) bool { return was.UID == p.UID && was.Restarts > 0 })
	})
}
