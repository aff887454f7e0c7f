package rollout

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/release"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
	"belay/internal/stage"
	"belay/internal/testcluster"
)

func TestOnlyAStageThatBeganIsResumedWithoutAdmission(t *testing.T) {
	server, ctx := testcluster.Shared(t), t.Context()
	client, err := kube.New(server.Config())
	require.NoError(t, err)
	h := home.Home{Client: client, Namespace: server.Namespace(t), Secrets: &redact.Secrets{}}
	r := &rollout{settings: settings.Sequence{Run: "resumed"}, home: h, slots: semaphore.NewWeighted(1)}
	r.launcher, err = launch.Open(ctx, h, r.settings, "resumed")
	require.NoError(t, err)
	c := &cluster{
		operator: r.newOperator("app", nil, nil), environment: &environment{}, release: release.ID{Name: "app", Namespace: h.Namespace},
		session: &stage.Session{Records: record.Store{Client: client, Namespace: h.Namespace}},
	}
	c.journal, err = openJournal(ctx, h, c.name, "", r.settings)
	require.NoError(t, err)
	halted, halt := context.WithCancelCause(ctx)
	halt(errHalted)

	a := &Attempt{Version: "1.1.0"}
	name := c.nameOf(a, "upgrade")
	a.Stage = name
	require.ErrorIs(t, c.upgrade(ctx, halted, a), errHalted)
	assert.Empty(t, a.Stage)

	a.Stage = name
	require.NoError(t, c.session.Records.Save(ctx, promoted("1.1.0", func(r *record.Record) { r.Run, r.Release = name, c.release })))
	require.NoError(t, c.upgrade(ctx, halted, a))
	assert.Equal(t, record.ServiceVerified, a.State)
}

func TestTheRecordSaysHowAStageEnded(t *testing.T) {
	engine := launch.Ending{Error: "pod deleted"}
	rollback := func(r *record.Record) {
		r.Steps = []record.StepRun{{Name: settings.Rollback.Name, Error: "no way back"}}
	}
	for _, row := range []struct {
		record *record.Record
		ending launch.Ending
		state  record.State
		reason string
	}{
		{promoted("1.1.0"), engine, record.ServiceVerified, "canary"},
		{promoted("1.1.0", unpromoted), launch.Ending{}, record.OutcomeUnknown, "neither promoted nor rolled back"},
		{promoted("1.1.0", unpromoted, in(record.Failed)), engine, record.OutcomeUnknown, "pod deleted"},
		{promoted("1.1.0", rollback, in(record.Failed)), engine, record.Failed, "rollback: no way back"},
		{promoted("1.1.0", unpromoted, in(record.RolledBack)), engine, record.RolledBack, "pod deleted"},
		{&record.Record{State: record.Accepted}, engine, record.Failed, "pod deleted"},
		{nil, launch.Ending{State: record.Blocked, Error: "other bytes"}, record.Blocked, "other bytes"},
		{nil, launch.Ending{}, record.Failed, "without saying why"},
	} {
		state, reason := outcomeOf(row.record, row.ending)
		assert.Equal(t, row.state, state, reason)
		assert.Contains(t, reason, row.reason)
	}
}
