// Package step is the shell of every binary: settings, signals, the log, the JSON result and the exit status.
package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/sethvargo/go-envconfig"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/redact"
	"belay/internal/settings"
)

// Version is set when the binary is built.
var Version = "dev"

// The exit statuses of the contract.
const (
	ExitDone = iota
	ExitFailed
	ExitBadInput
	ExitBlocked
	ExitOutcomeUnknown
)

// Main runs a step and exits. The result, a struct that embeds Result, is printed however the step ends.
func Main[S, R any, P Reporter[R]](definition settings.Step, run func(context.Context, S, P) error) {
	if len(os.Args) > 1 {
		os.Exit(answerFlag(definition, os.Args[1]))
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	ballast := make([]byte, ballastBytes())
	status := Execute(ctx, definition, os.LookupEnv, os.Stdout, os.Stderr, run)
	stop()
	runtime.KeepAlive(ballast)
	os.Exit(status)
}

// ballastBytes sizes a block that is never touched, and that spaces out garbage collections. A step that streams
// keeps little, and would spend a fifth of its time collecting. Unlike a higher GOGC, it costs a large heap no more than a small one.
func ballastBytes() int {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return 0
	}
	return 32 << 20
}

// Execute is Main without the process: it returns the exit status.
func Execute[S, R any, P Reporter[R]](ctx context.Context, definition settings.Step, lookup func(string) (string, bool),
	stdout, stderr io.Writer, run func(context.Context, S, P) error,
) int {
	env := trimmed(lookup)
	report := P(new(R))
	result := report.Common()
	result.Step, result.Secrets = definition.Name, &redact.Secrets{}
	result.Run, _ = env("BELAY_RUN")
	slog.SetDefault(slog.New(logHandler{out: stderr, secrets: result.Secrets}))

	folder, _ := env("BELAY_RESULTS")
	err := writeResults(folder, nil)
	if err == nil {
		err = checkSubmission(ctx, env)
	}
	var values S
	if err == nil {
		err = readSettings(ctx, env, &values)
	}
	if err == nil {
		err = run(ctx, values, report)
	}
	status := ExitStatus(err)
	result.conclude(err)
	if err != nil {
		slog.Error(err.Error())
	}
	encoder := json.NewEncoder(stdout)
	encoder.SetEscapeHTML(false)
	if err := errors.Join(encoder.Encode(report), writeResults(folder, report.EngineResults())); err != nil {
		slog.Warn("The result could not be written: " + err.Error())
	}
	return status
}

// ExitStatus maps an error to the contract's exit status.
func ExitStatus(err error) int {
	switch {
	case err == nil:
		return ExitDone
	case errors.Is(err, kube.ErrOutcomeUnknown):
		return ExitOutcomeUnknown
	case errors.Is(err, fault.ErrBlocked):
		return ExitBlocked
	case errors.Is(err, fault.ErrBadInput):
		return ExitBadInput
	default:
		return ExitFailed
	}
}

type environment func(string) (string, bool)

func (e environment) Lookup(name string) (string, bool) { return e(name) }

// trimmed drops stray spaces and a byte-order mark, and takes an empty variable as unset, since engines pass every parameter.
func trimmed(lookup environment) environment {
	return func(name string) (string, bool) {
		value, _ := lookup(name)
		value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF"))
		return value, value != ""
	}
}

func readSettings[S any](ctx context.Context, env environment, into *S) error {
	// The library names a bad value by its Go field, and users know only the variable.
	var variable string
	remember := envconfig.MutatorFunc(func(_ context.Context, key, _, _, value string) (string, bool, error) {
		variable = key
		// Tekton runs such a pod to its end, and then fails the run without its finally task.
		if strings.Contains(value, "$(") || strings.Contains(value, "{{") {
			return "", true, errors.New("it holds $( or {{, which is an engine's variable that was not resolved")
		}
		return value, false, nil
	})
	if err := envconfig.ProcessWith(ctx, &envconfig.Config{Target: into, Lookuper: env, Mutators: []envconfig.Mutator{remember}}); err != nil {
		return fault.BadInput("%s: %w", variable, err)
	}
	return nil
}

func checkSubmission(ctx context.Context, env environment) error {
	var submission settings.Submission
	if err := readSettings(ctx, env, &submission); err != nil {
		return err
	}
	return submission.Check()
}

func answerFlag(definition settings.Step, flag string) int {
	switch flag {
	case "--version", "-version":
		fmt.Println(definition.Name, Version)
	case "--help", "-help", "-h":
		fmt.Print(help(definition))
	default:
		fmt.Fprintf(os.Stderr, "%s takes its settings from the environment, not from %q. See --help.\n", definition.Name, flag)
		return ExitBadInput
	}
	return ExitDone
}

func help(definition settings.Step) string {
	text := definition.Name + ": " + definition.Summary + "\n\nSettings, from the environment:\n"
	for _, setting := range definition.List() {
		text += "  " + setting.Variable + "\n      " + setting.Help
		if setting.Default != "" {
			text += " Default: " + setting.Default + "."
		}
		text += "\n"
	}
	return text + "\nThe cluster is found through KUBECONFIG or the pod's service account.\n" +
		"Exit status: 0 done or nothing to do, 1 failed, 2 bad input, 3 blocked with nothing written, 4 outcome unknown.\n"
}
