package verify

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/fault"
	"belay/internal/hook"
)

func TestACanaryEarnsVerifiedAndIsRemoved(t *testing.T) {
	s := newScene(t, canaryCheck)
	b := s.survey()
	require.True(t, b.Checks[0].Passed)
	require.NotNil(t, s.find("canary"), "the old version's canary waits for the new one")

	report, err := Prove(t.Context(), s.client, s.subject, b, time.Second)
	require.NoError(t, err)
	assert.True(t, report.Verified)
	assert.Empty(t, report.Findings)
	assert.Nil(t, s.find("canary"))
}

func TestWithoutACheckNothingIsVerified(t *testing.T) {
	s := newScene(t)
	report, err := s.prove(s.survey(), patience)
	require.NoError(t, err)
	assert.False(t, report.Verified)
	assert.Equal(t, []string{"info unverified"}, summarise(report))
}

func TestAnIdleOperatorFailsItsCanary(t *testing.T) {
	s := newScene(t, canaryCheck)
	b := s.survey()
	require.NoError(t, Cleanup(t.Context(), s.client, s.subject))
	s.run(version{idle: true})
	report, err := s.prove(b, shortWait)
	require.ErrorContains(t, err, "did not meet its condition")
	assert.False(t, report.Verified)
	assert.Nil(t, s.find("canary"))
}

func TestARenamedFinalizerFailsAndTheOldVersionClearsUp(t *testing.T) {
	s := newScene(t, canaryCheck)
	b := s.survey()
	s.run(version{finalizer: "example.test/b", maxSize: 10})
	_, err := s.prove(b, shortWait)
	require.ErrorContains(t, err, sound.finalizer)

	s.subject.Timeout = time.Second
	require.ErrorIs(t, Cleanup(t.Context(), s.client, s.subject), hook.ErrLingers)
	assert.Equal(t, []string{sound.finalizer}, s.find("canary").GetFinalizers())

	s.run(sound)
	s.subject.Returning = true
	report, err := s.prove(b, patience)
	require.NoError(t, err)
	assert.True(t, report.Verified)
	assert.Empty(t, report.Findings)
	assert.Nil(t, s.find("canary"))
}

func TestARollbackReleasesTheFailedVersionsCanary(t *testing.T) {
	s := newScene(t, canaryCheck)
	s.run(version{finalizer: "example.test/b", maxSize: 10})
	b := s.survey()
	s.run(sound)
	s.subject.Returning = true
	report, err := s.prove(b, 2*shortWait)
	require.NoError(t, err)
	assert.Equal(t, []string{"warn canary-released"}, summarise(report))
	assert.Nil(t, s.find("canary"))
}

func TestAUsersObjectOfTheCanarysNameIsNeverTouched(t *testing.T) {
	s := newScene(t, canaryCheck)
	s.widget("canary", 7)
	before := s.find("canary")

	_, err := Observe(t.Context(), s.client, s.subject)
	require.ErrorIs(t, err, fault.ErrBadInput)
	_, err = Rehearse(t.Context(), s.client, s.subject, Baseline{})
	require.ErrorIs(t, err, fault.ErrBadInput)
	s.subject.Returning = true
	_, err = s.prove(Baseline{}, patience)
	require.ErrorContains(t, err, "Belay did not create it")
	require.NoError(t, Cleanup(t.Context(), s.client, s.subject))
	assert.Equal(t, before, s.find("canary"))
}

func TestAnInterruptedProofRemovesItsCanary(t *testing.T) {
	s := newScene(t, canaryCheck)
	s.run(version{idle: true})
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := Prove(ctx, s.client, s.subject, Baseline{}, 0)
		ended <- err
	}()
	s.await("canary", "true")
	interrupt()
	require.ErrorIs(t, <-ended, context.Canceled)
	assert.Nil(t, s.find("canary"))
}

func TestACheckThatAlreadyFailedIsBlamedOnlyGoingForward(t *testing.T) {
	s := newScene(t, canaryCheck)
	s.run(version{idle: true})
	s.subject.Timeout = shortWait
	b := s.survey()
	require.False(t, b.Checks[0].Passed)

	_, err := s.prove(b, shortWait)
	require.ErrorContains(t, err, "it failed before the upgrade too")

	s.subject.Returning = true
	report, err := s.prove(b, shortWait)
	require.NoError(t, err)
	assert.False(t, report.Verified)
	assert.Equal(t, []string{"warn existing-fault", "info unverified"}, summarise(report))
}
