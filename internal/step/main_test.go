package step_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/step"
)

type act = func(context.Context, settings.Stage, *step.Result) error

func execute(t *testing.T, env map[string]string, run act) (status int, result step.Result, log string) {
	var stdout, stderr bytes.Buffer
	lookup := func(name string) (string, bool) { value, set := env[name]; return value, set }
	status = step.Execute(t.Context(), settings.Apply, lookup, &stdout, &stderr, run)
	require.NoError(t, json.Unmarshal(stdout.Bytes(), &result))
	return status, result, stderr.String()
}

func TestErrorsDecideStatusAndState(t *testing.T) {
	for _, c := range []struct {
		err    error
		status int
		state  record.State
	}{
		{nil, 0, record.Converged},
		{errors.New("broke"), 1, record.Failed},
		{fault.BadInput("typo"), 2, record.Failed},
		{fmt.Errorf("plan: %w", fault.Blocked("no")), 3, record.Blocked},
		{errors.Join(fault.Blocked("no"), kube.ErrOutcomeUnknown), 4, record.OutcomeUnknown},
	} {
		status, result, _ := execute(t, map[string]string{"BELAY_RUN": "r"}, func(_ context.Context, _ settings.Stage, r *step.Result) error {
			r.State = record.Converged
			return c.err
		})
		assert.Equal(t, c.status, status)
		assert.Equal(t, c.state, result.State)
		assert.Equal(t, "apply r", result.Step+" "+result.Run)
		assert.NotNil(t, result.Findings)
	}
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	var got settings.Stage
	status, _, _ := execute(t, map[string]string{"BELAY_RELEASE": "\uFEFF widget\r\n", "BELAY_TIMEOUT": "", "BELAY_ACCEPT": "a, b,,", "BELAY_PLAIN_HTTP": "True "},
		func(_ context.Context, values settings.Stage, _ *step.Result) (err error) {
			got, err = values.Tidy()
			return err
		})
	require.Zero(t, status)
	assert.Equal(t, "widget", got.Release)
	assert.Equal(t, 10*time.Minute, got.Timeout)
	assert.Equal(t, []string{"a", "b"}, got.Accept)
	assert.Equal(t, new(true), got.PlainHTTP)
}

func TestAVariableThatIsSetWinsOverTheProfile(t *testing.T) {
	described := profile.Environment{Soak: &profile.Duration{Duration: time.Hour}, Timeout: &profile.Duration{Duration: time.Minute}}
	for _, c := range []struct {
		plainHTTP, soak, timeout string
		environment              profile.Environment
		want                     string
	}{
		{"", "", "", profile.Environment{}, "true 2m30s 10m0s"},
		{"", "", "", described, "true 1h0m0s 1m0s"},
		{"false", "0s", "10m", described, "false 0s 10m0s"},
	} {
		env := map[string]string{"BELAY_PLAIN_HTTP": c.plainHTTP, "BELAY_SOAK": c.soak, "BELAY_TIMEOUT": c.timeout}
		status, _, _ := execute(t, env, func(_ context.Context, values settings.Stage, _ *step.Result) error {
			values, err := values.Tidy()
			values = values.In(c.environment)
			assert.Equal(t, c.want, fmt.Sprint(values.Over(&profile.Profile{PlainHTTP: true}).PlainHTTP, values.Soak, values.Timeout))
			return err
		})
		assert.Zero(t, status)
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	for variable, value := range map[string]string{"BELAY_SOAK": "soon", "BELAY_PLAIN_HTTP": "maybe", "BELAY_VERSION": "$(params.version)"} {
		status, result, _ := execute(t, map[string]string{variable: value}, nil)
		assert.Equal(t, 2, status)
		assert.Contains(t, result.Error, variable)
	}
}

func TestSecretsStayOutOfLogAndResult(t *testing.T) {
	_, result, log := execute(t, nil, func(_ context.Context, _ settings.Stage, r *step.Result) error {
		r.Secrets.Add("open sesame")
		slog.Info("trying", "with", "open sesame")
		return errors.New("refused open sesame")
	})
	assert.Equal(t, "refused [redacted]", result.Error)
	assert.Contains(t, log, "trying with=[redacted]")
	assert.NotContains(t, log, "sesame")
}

func TestEngineResultsExistFromTheStartAndAreNotBlanked(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "version"), []byte("1.1.0"), 0o600))
	execute(t, map[string]string{"BELAY_RESULTS": folder}, func(context.Context, settings.Stage, *step.Result) error {
		assert.FileExists(t, filepath.Join(folder, "digest"))
		return errors.New("broke")
	})
	for name, want := range map[string]string{"version": "1.1.0", "state": "failed"} {
		content, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(t, err)
		assert.Equal(t, want, string(content))
	}
}
