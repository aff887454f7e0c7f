package snapshot

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLargerEntriesAreWorkedOnFewerAtATime(t *testing.T) {
	const entries, concurrency = 9, 8
	for size, want := range map[int]int32{1500: concurrency, 500_000: 4, 2 * entryBudget: 1} {
		store := Store{medium: folder(t.TempDir())}
		sum, err := store.save(t.Context(), "run", func(to io.Writer) error {
			return encode(to, header{Format: Format}, func(e *encoder) (err error) {
				for i := 0; i < entries && err == nil; i++ {
					err = marshalEntry(e, sectionResource, strings.Repeat("x", size))
				}
				return err
			})
		})
		require.NoError(t, err)

		synctest.Test(t, func(t *testing.T) {
			var atOnce, all atomic.Int32
			began := time.Now()
			require.NoError(t, eachEntry(t.Context(), store, Receipt{Name: "run", SHA256: sum}, sectionResource, concurrency, func(context.Context, json.RawMessage) error {
				if all.Add(1); time.Since(began) == 0 {
					atOnce.Add(1)
				}
				time.Sleep(time.Second)
				return nil
			}))
			assert.Equal(t, want, atOnce.Load(), "entries of %d bytes", size)
			assert.EqualValues(t, entries, all.Load())
		})
	}
}
