// Package progress reports long work to the log and to Argo's progress bar.
package progress

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

const interval = 5 * time.Second

// Meter counts finished items. It is safe for concurrent use.
type Meter struct {
	what  string
	total int64
	began time.Time

	mu       sync.Mutex
	done     int64
	reported time.Time
}

// Start begins to count. A total of zero means that it is not known.
func Start(what string, total int64) *Meter {
	now := time.Now()
	return &Meter{what: what, total: total, began: now, reported: now}
}

// Add counts finished items, and reports every few seconds.
func (m *Meter) Add(items int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done += items
	if time.Since(m.reported) < interval || m.done == 0 {
		return
	}
	m.reported = time.Now()
	if m.done > m.total {
		slog.Info(fmt.Sprintf("%s: %d so far", m.what, m.done))
		return
	}
	left := time.Duration(float64(time.Since(m.began)) * float64(m.total-m.done) / float64(m.done))
	slog.Info(fmt.Sprintf("%s: %d of %d, about %s left", m.what, m.done, m.total, left.Round(time.Second)))
	if file := os.Getenv("ARGO_PROGRESS_FILE"); file != "" {
		// The bar is only decoration, so failing to feed it must not stop the work.
		_ = os.WriteFile(file, fmt.Appendf(nil, "%d/%d\n", m.done, m.total), 0o600)
	}
}
