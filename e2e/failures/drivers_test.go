//go:build e2e

package failures

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

// driver is a way to install and to upgrade.
type driver interface {
	install(s *scene, ch chart.Chart, values string)
	upgrade(s *scene, next chart.Chart) outcome
	// deployed checks the tool's own record of the version in force.
	deployed(s *scene, version string) error
}

// helmRelease installs with the Helm CLI.
type helmRelease struct{}

func (helmRelease) install(s *scene, ch chart.Chart, values string) {
	s.T.Helper()
	s.Helm("upgrade", "--install", s.Release, s.Folder(ch), "--disable-openapi-validation", "--values", s.File("values.yaml", values))
}

func (helmRelease) deployed(s *scene, version string) error { return s.Deployed(version) }

type belayOnRelease struct{ helmRelease }

func (belayOnRelease) upgrade(s *scene, next chart.Chart) outcome {
	s.T.Helper()
	return s.runStage(harness.Env{"BELAY_CHART": s.Folder(next)})
}

// belayOnManifests installs with kubectl apply what the charts render to, as one file per version.
type belayOnManifests struct{}

func (d belayOnManifests) install(s *scene, ch chart.Chart, _ string) {
	s.T.Helper()
	file := d.publish(s, ch)
	// A custom resource is refused until the CRD in the same file is served.
	s.Await(func() error {
		if output, err := s.Command("kubectl", "apply", "--validate=false", "--filename", file).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
}

func (d belayOnManifests) upgrade(s *scene, next chart.Chart) outcome {
	s.T.Helper()
	d.publish(s, next)
	return s.runStage(harness.Env{"BELAY_VERSION": next.Version})
}

func (belayOnManifests) deployed(*scene, string) error { return nil }

func (belayOnManifests) publish(s *scene, ch chart.Chart) string {
	s.T.Helper()
	if s.Env["BELAY_MANIFESTS"] == "" {
		s.Env["BELAY_MANIFESTS"] = filepath.Join(s.T.TempDir(), "{version}.yaml")
	}
	file := strings.ReplaceAll(s.Env["BELAY_MANIFESTS"], "{version}", ch.Version)
	require.NoError(s.T, os.WriteFile(file, []byte(s.Helm("template", s.Release, s.Folder(ch), "--include-crds", "--no-hooks")), 0o600))
	return file
}

// runStage does what an engine does, and holds the steps to the contract's exit statuses and states.
func (s *scene) runStage(env harness.Env) outcome {
	s.T.Helper()
	s.NewRun()
	profile := s.profile
	if s.values != "" {
		profile += "\nvalues: " + s.values
	}
	if profile != "" {
		env["BELAY_PROFILE"] = s.Profile(profile)
	}
	stage := s.Advance(env, harness.Steps[:2]...)
	planned := stage.Exit == harness.ExitDone
	if planned {
		if s.afterPlan != nil {
			s.afterPlan()
		}
		rest := s.Advance(env, harness.Steps[2:]...)
		stage.Result, stage.Results = rest.Result, append(stage.Results, rest.Results...)
	}
	if stage.Exit == harness.ExitDone {
		if !slices.Contains([]string{"converged", "service-verified"}, stage.State) {
			s.blame(misreported, errors.New(stage.String()))
		}
		return outcome{upgraded, stage}
	}
	if planned && s.meanwhile != nil {
		s.meanwhile()
	}
	stage.Rollback = new(s.Step("rollback", env))
	switch {
	case stage.Rollback.Exit != harness.ExitDone:
		return outcome{stuck, stage}
	case !planned || stage.Exit == harness.ExitBlocked:
		return outcome{refused, stage}
	case stage.Rollback.State != "rolled-back":
		s.blame(misreported, errors.New(stage.String()))
	}
	return outcome{rolledBack, stage}
}

// plainHelm upgrades the way that Helm recommends for unattended use.
type plainHelm struct{ helmRelease }

// helmTimeout is how long Helm waits for each broken upgrade, and so is no longer than a good one needs on a busy machine.
const helmTimeout = 90 * time.Second

func (plainHelm) upgrade(s *scene, next chart.Chart) outcome {
	s.T.Helper()
	args := []string{"upgrade", s.Release, s.Folder(next), "--rollback-on-failure", "--timeout", helmTimeout.String()}
	if s.values != "" {
		args = append(args, "--values", s.File("values.yaml", s.values))
	}
	command := s.Command("helm4", append(args, s.helmFlags...)...)
	if kubeconfig := s.Env["KUBECONFIG"]; kubeconfig != "" {
		command.Env = append(command.Env, "KUBECONFIG="+kubeconfig)
	}
	var log strings.Builder
	command.Stderr = &log
	revisions := len(s.History())
	require.NoError(s.T, command.Start())
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	if s.meanwhile != nil {
		s.Get(workerRef)
		s.meanwhile()
	}
	err := <-ended
	s.T.Logf("helm upgrade: %v\n%s", err, &log)
	switch history := s.History(); {
	case err == nil:
		return outcome{ending: upgraded}
	case len(history) == revisions:
		return outcome{ending: refused}
	case history[len(history)-1].Info.Status == "deployed":
		return outcome{ending: rolledBack}
	}
	return outcome{ending: stuck}
}
