// Command belay shows what Belay's runs have recorded. It changes nothing.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"belay/internal/fault"
	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/overview"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/report"
	"belay/internal/step"
)

const usage = `Usage:
  belay status [flags] [OPERATOR...]   installed, available and last verified versions, and past runs
  belay report [flags] RUN|last        one run's report
  belay --version

The cluster is found through KUBECONFIG. Each command lists its flags with --help.`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	secrets := &redact.Secrets{}
	err := run(ctx, os.Args[1:], secrets)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, secrets.Text(err.Error()))
	}
	os.Exit(step.ExitStatus(err))
}

func run(ctx context.Context, args []string, secrets *redact.Secrets) error {
	if len(args) == 0 {
		return fault.BadInput(usage)
	}
	flags := flag.NewFlagSet("belay "+args[0], flag.ExitOnError)
	h := home.Home{Secrets: secrets}
	flags.StringVar(&h.Namespace, "home-namespace", "belay", "the namespace of profiles and kubeconfig Secrets")
	recordNamespace := flags.String("record-namespace", "belay", "the namespace of run records; belay-readonly for read-only plans")
	connect := func() error {
		err := flags.Parse(args[1:])
		if err == nil {
			h.Client, err = kube.Connect()
		}
		if err == nil {
			h.Client.Patience = 5 * time.Second
		}
		return err
	}
	switch args[0] {
	case "status":
		runs, asJSON := flags.Uint("runs", 3, "how many past runs of each to list"), flags.Bool("json", false, "print JSON, with all past runs")
		if err := connect(); err != nil {
			return err
		}
		return status(ctx, h, *recordNamespace, flags.Args(), int(*runs), *asJSON)
	case "report":
		var r reportRequest
		flags.BoolVar(&r.html, "html", false, "write one self-contained HTML page, not Markdown")
		flags.StringVar(&r.release, "release", "", "the release, as namespace/name, if several could be meant")
		flags.StringVar(&r.cluster, "kubeconfig-secret", "", "the Secret that leads to the run's cluster, if that is another one")
		if err := connect(); err != nil {
			return err
		}
		if flags.NArg() != 1 {
			return fault.BadInput("give one run's ID, or last, after the flags")
		}
		return r.write(ctx, h, *recordNamespace, flags.Arg(0))
	case "--version":
		fmt.Println("belay", step.Version)
	case "--help", "-h", "help":
		fmt.Println(usage)
	default:
		return fault.BadInput(usage)
	}
	return nil
}

func status(ctx context.Context, h home.Home, recordNamespace string, operators []string, runs int, asJSON bool) error {
	rows, err := overview.Gather(ctx, h, recordNamespace, operators)
	switch {
	case err != nil:
	case asJSON:
		err = json.NewEncoder(os.Stdout).Encode(rows)
	default:
		err = overview.Print(os.Stdout, rows, runs)
	}
	if err == nil && slices.ContainsFunc(rows, func(row *overview.Row) bool { return row.Problem != "" }) {
		return errors.New("not everything could be seen")
	}
	return err
}

type reportRequest struct {
	html             bool
	release, cluster string
}

func (r reportRequest) write(ctx context.Context, h home.Home, recordNamespace, id string) error {
	cluster, err := h.Cluster(ctx, r.cluster)
	if err != nil {
		return err
	}
	store := record.Store{Client: cluster, Namespace: recordNamespace}
	records, err := store.All(ctx)
	if err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(run *record.Record) bool {
		return id != "last" && id != run.Run || r.release != "" && r.release != run.Release.String()
	})
	switch {
	case len(records) == 0:
		return fault.BadInput("there is no record of run %s in namespace %s: `belay status` lists the runs", id, recordNamespace)
	case len(records) > 1 && id != "last":
		return fault.BadInput("run %s covers %d releases: choose one with --release", id, len(records))
	}
	page, err := report.Of(ctx, store, records[0], r.cluster)
	if err != nil {
		return err
	}
	if r.html {
		return page.HTML(os.Stdout)
	}
	return page.Markdown(os.Stdout)
}
