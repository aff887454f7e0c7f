//go:build e2e

package bench

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkBinaries(b *testing.B) {
	files, err := os.ReadDir("../../steps")
	require.NoError(b, err)
	for _, file := range files {
		binary, err := os.Stat(step(file.Name()))
		require.NoError(b, err)
		limit := int64(85)
		if file.Name() == "backup" || file.Name() == "crd-migrate" {
			limit = 30
		}
		row{
			work: "Size of " + file.Name(), belay: fmt.Sprintf("%.1f MB", float64(binary.Size())/1e6),
			goal: fmt.Sprintf("at most %d MB", limit), met: binary.Size() <= limit*1e6,
		}.print()
	}
}
