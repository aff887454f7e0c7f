// Timed runs a command, and writes its time in nanoseconds and its peak memory in KiB to a file.
// It is a program of its own because Linux starts a child's peak at its parent's, and the benchmark is large.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const exitBroken = 125

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: timed FILE COMMAND...")
		os.Exit(exitBroken)
	}
	status, err := run(os.Args[1], exec.Command(os.Args[2], os.Args[3:]...))
	if err != nil {
		fmt.Fprintln(os.Stderr, "timed:", err)
		os.Exit(exitBroken)
	}
	os.Exit(status)
}

func run(file string, command *exec.Cmd) (status int, err error) {
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	began := time.Now()
	if err := command.Run(); command.ProcessState == nil {
		return 0, err
	}
	usage := command.ProcessState.SysUsage().(*syscall.Rusage)
	return command.ProcessState.ExitCode(), os.WriteFile(file, fmt.Appendln(nil, time.Since(began).Nanoseconds(), usage.Maxrss), 0o600)
}
