package stage_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/stage"
	"belay/internal/step"
	"belay/internal/testcluster"
	"belay/internal/workload/pod"
)

func newSession(t *testing.T) *stage.Session {
	cluster := testcluster.Shared(t)
	client, err := kube.New(cluster.Config())
	require.NoError(t, err)
	namespace := cluster.Namespace(t)
	return &stage.Session{
		Settings: settings.Stage{Run: "mine", Timeout: 5 * time.Minute, SettleAfter: time.Hour}, Profile: &profile.Profile{},
		Cluster: client, Records: record.Store{Client: client.Unfenced(), Namespace: namespace},
		Record: &record.Record{Run: "mine", Release: release.ID{Name: "widget", Namespace: namespace}, Started: time.Now()},
		Result: &stage.Result{Result: step.Result{Secrets: &redact.Secrets{}}},
	}
}

// onLog hands each message of the log to a function, in place of printing it.
type onLog func(message string)

func (hear onLog) Write(line []byte) (int, error) {
	hear(string(line))
	return len(line), nil
}

func listen(t *testing.T, hear onLog) {
	usual := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(hear, nil)))
	t.Cleanup(func() { slog.SetDefault(usual) })
}

func TestARecordFitsItsSecretHoweverMuchIsSeen(t *testing.T) {
	s := newSession(t)
	listen(t, func(string) {})
	long := strings.Repeat("spec: <nil> ", 1000)
	var findings []finding.Finding
	for i := range 300 {
		findings = append(findings, finding.Warn(finding.WriteUnchecked, fmt.Sprint(i), "", long, ""))
	}
	s.Note(append(findings, finding.Block(finding.WriteRefused, "last", "", long, ""))...)
	s.Keep(slices.Repeat([]pod.Log{{Lines: []string{long}}}, 100))
	for _, state := range []record.State{record.Accepted, record.Applied, record.Converged, record.ServiceVerified, record.Failed, record.RolledBack} {
		require.NoError(t, s.Reach(t.Context(), state, slices.Repeat([]string{long}, 50)...))
	}
	require.NoError(t, s.Reload(t.Context()))
	assert.Equal(t, finding.Blocked, finding.Judge(s.Record.Findings))
}

func TestATurnComesOnlyOnceTheRivalHasEnded(t *testing.T) {
	s := newSession(t)
	rival := &record.Record{Run: "theirs", Release: s.Record.Release, Reserved: true}
	require.NoError(t, s.Records.Save(t.Context(), rival))
	listen(t, func(message string) {
		if strings.Contains(message, "Waiting for run theirs") {
			rival.End()
			assert.NoError(t, s.Records.Save(t.Context(), rival))
		}
	})
	turns := 0
	require.NoError(t, s.Take(t.Context(), stage.Turn{Release: rival.Release, Runs: []string{"mine"}}, func(context.Context) error {
		assert.False(t, rival.Reserved)
		turns++
		return nil
	}))
	assert.Equal(t, 1, turns)
}

func TestARunThatIsNotSavedYetCountsAmongThoseKept(t *testing.T) {
	s := newSession(t)
	for i := range 21 {
		old := &record.Record{Run: fmt.Sprint(i), Release: s.Record.Release, Started: time.Unix(int64(i), 0)}
		old.End()
		require.NoError(t, s.Records.Save(t.Context(), old))
	}
	s.Prune(t.Context())
	require.NoError(t, s.Save(t.Context()))
	kept, err := s.Records.OfRelease(t.Context(), s.Record.Release)
	require.NoError(t, err)
	require.Len(t, kept, 20)
	assert.Equal(t, "2", kept[19].Run)
}
