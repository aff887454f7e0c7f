//go:build e2e

package bench

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// binaries is where make build puts the steps.
const binaries = "../../bin"

var (
	runs    = flag.Int("runs", 3, "how often each side of a row runs")
	objects = flag.Int("objects", 5000, "the number of objects in the Objects rows")
	most    = flag.Int("most", 100000, "the number of objects in the Scale rows, which is compared with a tenth of it")
	calm    = flag.Duration("calm", 3*time.Minute, "the longest wait for an idle machine before each timing")
)

// timing is one timing. The peak is zero where no process was measured.
type timing struct {
	took    time.Duration
	peakMiB int
	// busy means that it began although the machine was not idle.
	busy bool
}

func (s timing) String() string {
	text := seconds(s.took)
	if s.peakMiB > 0 {
		text += fmt.Sprintf(", %d MiB", s.peakMiB)
	}
	if s.busy {
		text += " (unreliable: the machine was busy)"
	}
	return text
}

func seconds(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// summary has the median time and the highest peak.
func summary(timings []timing) (s timing) {
	var times []time.Duration
	for _, one := range timings {
		times, s.peakMiB, s.busy = append(times, one.took), max(s.peakMiB, one.peakMiB), s.busy || one.busy
	}
	slices.Sort(times)
	s.took = (times[(len(times)-1)/2] + times[len(times)/2]) / 2
	return s
}

// inTurn runs the sides one after the other, several times over, so that a drift of the machine falls on all alike.
func inTurn(sides ...func() timing) []timing {
	timings := make([][]timing, len(sides))
	for range *runs {
		for i, side := range sides {
			timings[i] = append(timings[i], side())
		}
	}
	summaries := make([]timing, len(sides))
	for i := range sides {
		summaries[i] = summary(timings[i])
	}
	return summaries
}

// stopwatch measures programs. They run on the cluster of its kubeconfig.
type stopwatch struct {
	timed string
	env   []string
}

func newStopwatch(b *testing.B, kubeconfig string) stopwatch {
	home := b.TempDir()
	w := stopwatch{timed: filepath.Join(home, "timed")}
	output, err := exec.CommandContext(b.Context(), "go", "build", "-buildvcs=false", "-o", w.timed, "./timed").CombinedOutput()
	require.NoError(b, err, "%s", output)
	w.env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "BELAY_") })
	return w.with("KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+home, "HELM_CACHE_HOME="+home, "HELM_CONFIG_HOME="+home, "HELM_DATA_HOME="+home)
}

func (w stopwatch) with(variables ...string) stopwatch {
	w.env = slices.Concat(w.env, variables)
	return w
}

// measure is run on an idle machine.
func (w stopwatch) measure(b *testing.B, command ...string) (timing, string) {
	b.Helper()
	idle := awaitCalm(b)
	s, output := w.run(b, command...)
	s.busy = !idle
	return s, output
}

// run returns the standard output of a command, which must succeed.
func (w stopwatch) run(b *testing.B, command ...string) (s timing, output string) {
	b.Helper()
	file := w.timed + ".usage"
	var log bytes.Buffer
	cmd := exec.CommandContext(b.Context(), w.timed, append([]string{file}, command...)...)
	cmd.Env, cmd.Stderr = w.env, &log
	stdout, err := cmd.Output()
	require.NoError(b, err, "%s\n%s", command, &log)
	usage, err := os.ReadFile(file)
	require.NoError(b, err)
	var peakKiB int
	_, err = fmt.Sscan(string(usage), &s.took, &peakKiB)
	require.NoError(b, err)
	s.peakMiB = peakKiB >> 10
	fmt.Printf("    %s: %s\n", filepath.Base(command[0]), s)
	return s, string(stdout)
}

func step(name string) string { return filepath.Join(binaries, name) }

// clock times work that is not one process, on an idle machine.
func clock(b *testing.B, work func()) timing {
	idle := awaitCalm(b)
	began := time.Now()
	work()
	return timing{took: time.Since(began), busy: !idle}
}

// awaitCalm lets the cluster finish with the setting up, which would otherwise be charged to whoever runs next.
// It reports whether the machine did turn idle.
func awaitCalm(b *testing.B) bool {
	const look = 300 * time.Millisecond
	for deadline := time.Now().Add(*calm); time.Now().Before(deadline); {
		idleBefore, allBefore := processorTicks(b)
		time.Sleep(look)
		if idle, all := processorTicks(b); 4*(idle-idleBefore) >= 3*(all-allBefore) && loadAverage(b) < float64(runtime.NumCPU()+1) {
			return true
		}
	}
	return false
}

func loadAverage(b *testing.B) (load float64) {
	text, err := os.ReadFile("/proc/loadavg")
	require.NoError(b, err)
	_, err = fmt.Sscan(string(text), &load)
	require.NoError(b, err)
	return load
}

func processorTicks(b *testing.B) (idle, all int64) {
	stat, err := os.ReadFile("/proc/stat")
	require.NoError(b, err)
	var user, nice, system int64
	_, err = fmt.Sscanf(string(stat), "cpu %d %d %d %d", &user, &nice, &system, &idle)
	require.NoError(b, err)
	return idle, user + nice + system + idle
}
