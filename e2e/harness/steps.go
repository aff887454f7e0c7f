package harness

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// Steps are the steps of a stage, in order.
var Steps = []string{"detect", "plan", "backup", "crd-migrate", "apply", "smoke-test", "promote"}

// The exit statuses of the contract.
const (
	ExitDone = iota
	ExitFailed
	ExitBadInput
	ExitBlocked
	ExitUnknown
)

// Env is a step's settings.
type Env map[string]string

// With returns a copy with more settings laid over it.
func (e Env) With(over Env) Env {
	all := Env{}
	maps.Copy(all, e)
	maps.Copy(all, over)
	return all
}

// Finding is a finding as the contract has it.
type Finding struct {
	ID       string   `json:"id"`
	Severity string   `json:"severity"`
	Object   string   `json:"object"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	Examples []string `json:"examples"`
}

// Result is what one step said.
type Result struct {
	Step     string    `json:"step"`
	Run      string    `json:"run"`
	State    string    `json:"state"`
	Findings []Finding `json:"findings"`

	Exit   int    `json:"-"`
	Stdout string `json:"-"`
	Log    string `json:"-"`
}

// Fact returns the value at a gjson path of the step's JSON, such as target.digest.
func (r Result) Fact(path string) string { return gjson.Get(r.Stdout, path).String() }

// NewRun gives the steps that follow a new run ID, and returns it.
func (c *Case) NewRun() string {
	c.Env["BELAY_RUN"] = c.Namespace + "-" + unique()
	return c.Env["BELAY_RUN"]
}

// Process is a step that is running.
type Process struct {
	c           *Case
	step        string
	command     *exec.Cmd
	stdout, log bytes.Buffer
}

// Start starts a step from bin/, or from the folder that BELAY_E2E_BIN names. Of Belay's settings it sees only the case's and env.
func (c *Case) Start(step string, env Env) *Process {
	c.T.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	folder := cmp.Or(os.Getenv("BELAY_E2E_BIN"), filepath.Join(thisFile, "..", "..", "..", "bin"))
	p := &Process{c: c, step: step, command: exec.CommandContext(c.T.Context(), filepath.Join(folder, step))}
	p.command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "BELAY_") })
	for name, value := range c.Env.With(env) {
		p.command.Env = append(p.command.Env, name+"="+c.Expand(value))
	}
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.log
	require.NoError(c.T, p.command.Start(), "make build writes the steps")
	return p
}

// Kill ends the step with SIGKILL.
func (p *Process) Kill() {
	p.c.T.Helper()
	require.NoError(p.c.T, p.command.Process.Kill())
	p.c.T.Logf("%s was killed (%v)\n%s", p.step, p.command.Wait(), &p.log)
}

// Wait returns the step's result, which must be one JSON document, and logs it.
func (p *Process) Wait() Result {
	t := p.c.T
	t.Helper()
	if err := p.command.Wait(); err != nil {
		var exited *exec.ExitError
		require.True(t, errors.As(err, &exited), "%s: %v", p.step, err)
	}
	result := Result{Exit: p.command.ProcessState.ExitCode(), Stdout: p.stdout.String(), Log: p.log.String()}
	err := json.Unmarshal(p.stdout.Bytes(), &result)
	t.Logf("%s: exit %d, %s\n%s", p.step, result.Exit, result.State, result.Log)
	require.NoError(t, err, "the output of %s is not one JSON document: %s", p.step, result.Stdout)
	require.Equal(t, p.step, result.Step)
	return result
}

// Step runs one step of the current run.
func (c *Case) Step(step string, env Env) Result {
	c.T.Helper()
	return c.Start(step, env).Wait()
}

// Stage is what the steps of a stage said.
type Stage struct {
	// Result is that of the last step that ran, rollback aside.
	Result
	Results []Result
	// Rollback is nil unless rollback ran.
	Rollback *Result
}

// Advance runs steps of the current run, until one fails. It does not roll back.
func (c *Case) Advance(env Env, steps ...string) Stage {
	c.T.Helper()
	var stage Stage
	for _, step := range steps {
		stage.Result = c.Step(step, env)
		stage.Results = append(stage.Results, stage.Result)
		if stage.Exit != ExitDone {
			break
		}
	}
	return stage
}

// Stage starts a new run, and does what an engine does: the seven steps, and rollback if one fails.
func (c *Case) Stage(env Env) Stage {
	c.T.Helper()
	c.NewRun()
	stage := c.Advance(env, Steps...)
	if stage.Exit != ExitDone {
		stage.Rollback = new(c.Step("rollback", env))
	}
	return stage
}

// Found returns the findings of one severity from all steps, each once.
func (s Stage) Found(severity string) []Finding {
	results := s.Results
	if s.Rollback != nil {
		results = append(slices.Clone(results), *s.Rollback)
	}
	var found []Finding
	for _, result := range results {
		for _, f := range result.Findings {
			if f.Severity == severity && !slices.ContainsFunc(found, func(seen Finding) bool { return seen.ID == f.ID }) {
				found = append(found, f)
			}
		}
	}
	return found
}

// Accept returns the value of BELAY_ACCEPT that accepts whatever blocked the stage.
func (s Stage) Accept() string {
	var ids []string
	for _, f := range s.Found("block") {
		ids = append(ids, f.ID)
	}
	return strings.Join(ids, ",")
}

// String sums the stage up for a failure message.
func (s Stage) String() string {
	text := fmt.Sprintf("%s ended with exit %d as %s", s.Step, s.Exit, s.State)
	if s.Rollback != nil {
		text += fmt.Sprintf(", and rollback with exit %d as %s", s.Rollback.Exit, s.Rollback.State)
	}
	return text
}
