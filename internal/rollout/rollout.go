// Package rollout carries operators through their hops and environments.
//
// It changes no operator itself. It observes each cluster, decides on the next attempt, and has the engine run that as a
// plan and a stage. What became of those it reads from their records, and what it has decided it keeps in a journal.
package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

// mostLooks bounds the clusters that are compared with their sources at once.
const mostLooks = 16

// rollout is what all the operators of one run share.
type rollout struct {
	settings settings.Sequence
	home     home.Home
	launcher launch.Launcher
	// slots bounds the children that run at once.
	slots, looks *semaphore.Weighted
}

// Run is the step.
func Run(ctx context.Context, values settings.Sequence, result *Result) error {
	values, err := values.Tidy()
	if err != nil {
		return err
	}
	client, err := kube.Connect()
	if err != nil {
		return err
	}
	h := home.Home{Client: client, Namespace: values.HomeNamespace, Secrets: result.Secrets}
	if values.Submit {
		result.State = record.Accepted
		return submit(ctx, h, values)
	}
	launcher, err := launch.Open(ctx, h, values, key(values.Run))
	if err != nil {
		return err
	}
	r := &rollout{values, h, launcher, semaphore.NewWeighted(int64(values.Parallel)), semaphore.NewWeighted(mostLooks)}
	return launcher.Supervise(ctx, func(ctx context.Context) error { return r.carry(ctx, result) })
}

// carry takes all operators side by side. Each waits for those that it needs.
func (r *rollout) carry(ctx context.Context, result *Result) error {
	operators, err := r.fleet(ctx)
	if err != nil {
		return err
	}
	if len(operators) == 0 {
		slog.Info("No profile is selected: nothing to do")
	}
	var group sync.WaitGroup
	for _, o := range operators {
		group.Go(func() { o.carry(ctx) })
	}
	group.Wait()
	return result.sum(withHelped(operators))
}

func submit(ctx context.Context, h home.Home, values settings.Sequence) error {
	name := launch.RolloutPipeline + "-" + key(values.Run)
	slog.Info("Starting PipelineRun " + name)
	return launch.Submit(ctx, h, launch.Child{
		Pipeline: launch.RolloutPipeline, Name: name, Labels: map[string]string{launch.TriggerLabel: values.Trigger},
		Params: map[string]string{
			"operator": strings.Join(values.Operators, ","), "repository": values.Repository, "version": values.Version, "until": values.Until,
			"accept": strings.Join(values.Accept, ","), "trigger": values.Trigger, "parallel": strconv.Itoa(values.Parallel),
			"timeout": values.Timeout, "soak": values.Soak,
		},
	})
}

// key is a short text, safe in names and labels, that stands for its parts.
func key(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:6])
}

// shortened makes a name fit into a label or the start of another name.
func shortened(name string, length int) string {
	return strings.Trim(strings.ReplaceAll(name[:min(len(name), length)], ".", "-"), "-")
}
