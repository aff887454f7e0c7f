package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"belay/internal/home"
	"belay/internal/settings"
)

// local is the launcher with no engine: it runs the steps' binaries as processes.
type local struct {
	requests
	folder string
}

func openLocal(h home.Home, key string) (Launcher, error) {
	own, err := os.Executable()
	return local{requests{home: h, key: key}, filepath.Dir(own)}, err
}

// Deadline is never.
func (local) Deadline() time.Time { return time.Time{} }

// Exists is false, since processes leave only their record.
func (local) Exists(context.Context, Child) (bool, error) { return false, nil }

// Supervise takes any signal for a cancellation, since nothing would start the rollout again.
func (l local) Supervise(ctx context.Context, work func(context.Context) error) error {
	if err := work(ctx); ctx.Err() == nil {
		return err
	}
	return errors.Join(ErrCancelled, l.withdrawAll(ctx))
}

// Run does as the pipelines do. A rollback is carried through even after a cancellation.
func (l local) Run(ctx context.Context, child Child) (Ending, error) {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "BELAY_") })
	env = append(env, "BELAY_HOME_NAMESPACE="+l.home.Namespace)
	for name, value := range child.Params {
		env = append(env, "BELAY_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+value)
	}
	steps := settings.Upgrade()
	switch child.Pipeline {
	case ReviewPipeline:
		steps = []settings.Step{settings.Review}
	case ReplanPipeline:
		steps = []settings.Step{settings.Replan}
	case PlanPipeline:
		steps, env = []settings.Step{settings.Detect, settings.Plan}, append(env, "BELAY_PLAN_ONLY=true")
	}
	var ending Ending
	for _, step := range steps {
		if ending = l.step(ctx, step, env); ending.Error != "" {
			break
		}
	}
	if ending.Error != "" && child.Pipeline == UpgradePipeline {
		l.step(context.WithoutCancel(ctx), settings.Rollback, env)
	}
	return ending, context.Cause(ctx)
}

func (l local) step(ctx context.Context, step settings.Step, env []string) Ending {
	command := exec.CommandContext(ctx, filepath.Join(l.folder, step.Name))
	command.Env, command.Stderr = env, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	output, err := command.Output()
	ending := endingIn(string(output))
	if err != nil {
		ending.Error = cmp.Or(ending.Error, fmt.Sprintf("%s: %v", step.Name, err))
	}
	return ending
}
