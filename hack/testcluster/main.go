// Testcluster runs a command beside one test cluster, which every test binary below it shares.
// Without a command it prints the variable to export, and serves until it is interrupted.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"belay/internal/testcluster"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "testcluster:", err)
		os.Exit(1)
	}
}

func run(command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := testcluster.Start(ctx)
	if err != nil {
		return err
	}
	defer server.Stop()

	variable := testcluster.KubeconfigVariable + "=" + server.Kubeconfig
	if len(command) == 0 {
		fmt.Println("export", variable)
		<-ctx.Done()
		return nil
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), variable)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
