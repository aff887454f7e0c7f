package pod

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func withStatus(t *testing.T, status string) *corev1.Pod {
	p := &corev1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(status), &p.Status))
	return p
}

func TestCrashes(t *testing.T) {
	for status, want := range map[string]int32{
		`containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]`:                                                         0,
		`containerStatuses: [{state: {running: {}}}]`:                                                                                  0,
		`containerStatuses: [{state: {terminated: {exitCode: 1}}}]`:                                                                    1,
		`containerStatuses: [{restartCount: 1, state: {running: {}}, lastState: {terminated: {exitCode: 1}}}]`:                         1,
		`containerStatuses: [{restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}]`: 3,
		`containerStatuses: [{restartCount: 5, ready: true, state: {running: {}}}]`:                                                    0,
		`initContainerStatuses: [{restartCount: 2, state: {terminated: {exitCode: 1}}}]`:                                               3,
		`initContainerStatuses: [{restartCount: 4, ready: true, state: {terminated: {exitCode: 0}}}]`:                                  0,
	} {
		assert.Equal(t, want, Crashes(withStatus(t, status)), status)
	}
}

func TestUnpullable(t *testing.T) {
	for _, tc := range []struct {
		waiting  string
		age      time.Duration
		hopeless bool
	}{
		{`{reason: ContainerCreating}`, time.Hour, false},
		{`{reason: CreateContainerConfigError, message: 'secret "tls" not found'}`, time.Hour, false},
		{`{reason: InvalidImageName}`, 0, true},
		{`{reason: ErrImageNeverPull}`, 0, true},
		{`{reason: ErrImagePull, message: 'failed to resolve reference "x": x: not found'}`, 0, true},
		{`{reason: ImagePullBackOff, message: 'manifest unknown'}`, 0, true},
		{`{reason: ErrImagePull, message: '429 Too Many Requests'}`, 20 * time.Second, false},
		{`{reason: ImagePullBackOff, message: '401 Unauthorized'}`, 2 * time.Minute, true},
	} {
		now := time.Now()
		p := withStatus(t, "containerStatuses: [{state: {waiting: "+tc.waiting+"}}]")
		p.Status.StartTime = new(metav1.NewTime(now.Add(-tc.age)))
		assert.Equal(t, tc.hopeless, Unpullable(p, now) != nil, tc.waiting)
	}
}

func TestLastSeenReadsEventsOfBothAPIs(t *testing.T) {
	const first, last = `"2030-01-01T00:00:00.000000Z"`, `"2031-01-01T00:00:00.000000Z"`
	for _, text := range []string{"lastTimestamp: " + last, "eventTime: " + last, "{eventTime: " + first + ", series: {lastObservedTime: " + last + "}}"} {
		var event corev1.Event
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), &event))
		assert.Equal(t, 2031, lastSeen(&event).UTC().Year(), text)
	}
}
