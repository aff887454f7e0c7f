// The sample operator manages Widgets. One binary plays every version, good and broken: its flags say which.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

type config struct {
	version         string
	group           string
	apiVersion      string
	namespace       string
	image           string
	lease           string
	finalizer       string
	admissionPath   string
	operandRevision string
	maxReplicas     int64
	flaw            flaw
	marker          marker
	startDelay      time.Duration
	dieAfter        time.Duration
	drain           time.Duration
	converts        bool
	operand         bool
}

func parseFlags() config {
	var c config
	flag.StringVar(&c.version, "version", "", "the version to report in each Widget's status")
	flag.StringVar(&c.group, "group", "example.test", "the Widgets' API group")
	flag.StringVar(&c.apiVersion, "api-version", "v1", "the API version to watch")
	flag.StringVar(&c.namespace, "namespace", "", "the operator's own namespace")
	flag.StringVar(&c.image, "operand-image", "", "the operands' image")
	flag.StringVar(&c.lease, "lease", "widget", "the leader Lease")
	flag.StringVar(&c.finalizer, "finalizer", "cleanup", "the finalizer, without the group")
	flag.StringVar(&c.admissionPath, "admission-path", "/admit", "where the admission webhook is served")
	flag.StringVar(&c.operandRevision, "operand-revision", "1", "a change restarts every operand")
	flag.Int64Var(&c.maxReplicas, "max-replicas", 100, "larger Widgets are not Ready")
	flag.StringVar((*string)(&c.flaw), "flaw", "", "what is wrong with this version")
	flag.StringVar(&c.marker.writes, "marker-writes", "", "a marker to leave at start")
	flag.StringVar(&c.marker.requires, "marker-requires", "", "a marker without which this version does not start")
	flag.StringVar(&c.marker.refuses, "marker-refuses", "", "a marker with which this version does not start")
	flag.DurationVar(&c.startDelay, "start-delay", 0, "how long starting takes")
	flag.DurationVar(&c.dieAfter, "die-after", 10*time.Second, "how long the dies-later flaw leads before it dies")
	flag.DurationVar(&c.drain, "drain", 5*time.Second, "how long the webhooks go on answering after SIGTERM")
	flag.BoolVar(&c.converts, "converts", true, "serve the conversion webhook")
	flag.BoolVar(&c.operand, "operand", false, "be an operand: do nothing until stopped")
	flag.Parse()
	return c
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	failed := err != nil && ctx.Err() == nil
	stop()
	if failed {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, cfg config) error {
	if err := cfg.flaw.atStart(); err != nil {
		return err
	}
	if cfg.operand {
		<-ctx.Done()
		return nil
	}
	if err := sleep(ctx, cfg.startDelay); err != nil {
		return err
	}
	cluster, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	cluster.QPS, cluster.Burst = 50, 100
	core, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return err
	}
	custom, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return err
	}
	if err := cfg.marker.settle(ctx, core.CoreV1().ConfigMaps(cfg.namespace)); err != nil {
		return fmt.Errorf("version %s cannot start: %w", cfg.version, err)
	}
	slog.Info("Starting", "version", cfg.version, "group", cfg.group)

	webhooks := &server{cfg: cfg}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return webhooks.serve(ctx) })
	group.Go(func() error {
		return lead(ctx, cfg, core.CoordinationV1(), func(ctx context.Context) error {
			webhooks.leading.Store(true)
			return cfg.flaw.asLeader(ctx, cfg.dieAfter, newController(cfg, core, custom).run)
		})
	})
	return group.Wait()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
