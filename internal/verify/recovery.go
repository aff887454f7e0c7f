package verify

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// recovery times the wait for a fleet. The limit starts again whenever a custom resource recovers for the first time,
// so a steady roll may take longer than the limit, and objects that flap cannot prolong it for ever.
type recovery struct {
	limit             time.Duration
	progress          time.Time
	ailing, recovered map[types.UID]bool
}

func newRecovery(limit time.Duration, now time.Time) *recovery {
	return &recovery{limit: limit, progress: now, recovered: map[types.UID]bool{}}
}

func (r *recovery) look(ailing map[types.UID]bool, now time.Time) {
	for uid := range r.ailing {
		if !ailing[uid] && !r.recovered[uid] {
			r.recovered[uid], r.progress = true, now
		}
	}
	r.ailing = ailing
}

func (r *recovery) deadline() time.Time { return r.progress.Add(r.limit) }
