package witness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/source"
	"belay/internal/stage/detect"
	"belay/internal/stage/plan"
)

// learnSecrets reads the Secrets that the operator's pods could mount, and so could print.
func (w *Witness) learnSecrets(ctx context.Context) error {
	const longestCredential = 8 << 10
	s := w.session
	namespaces := []string{s.Record.Release.Namespace}
	for _, object := range slices.Concat(w.facts.Plan.From.Everything(), w.facts.Plan.To.Everything()) {
		if spec, _ := object.Object["spec"].(map[string]any); spec["template"] != nil && object.GetNamespace() != "" {
			namespaces = append(namespaces, object.GetNamespace())
		}
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		selection := kube.Selection{Fields: "type!=helm.sh/release.v1,type!=belay/chunk,type!=belay/run"}
		err := kube.For[corev1.Secret](s.Cluster, kube.Secrets, namespace).Each(ctx, selection, func(secret *corev1.Secret) error {
			for _, value := range secret.Data {
				// A log has one line of a value at a time.
				for line := range strings.Lines(string(value[:min(len(value), longestCredential)])) {
					w.mountable.Add(line)
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("the Secrets of namespace %s could not be read, and so not be masked: %w", namespace, err)
		}
	}
	return nil
}

func (w *Witness) events(ctx context.Context) ([]string, error) {
	const most = 100
	var lines []string
	s := w.session
	err := kube.For[corev1.Event](s.Cluster, kube.Events, s.Record.Release.Namespace).Each(ctx, kube.Selection{Fields: "type=Warning"}, func(e *corev1.Event) error {
		lines = append(lines, fmt.Sprintf("%s %s/%s %s: %s", e.LastTimestamp.UTC().Format(time.RFC3339), e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Reason, e.Message))
		slices.Sort(lines)
		lines = lines[max(0, len(lines)-most):]
		return nil
	})
	return lines, err
}

// simulate is a read-only detect and plan. Their parts lie with read-only plans while they last, and no record is saved.
func (w *Witness) simulate(ctx context.Context, version string) ([]finding.Finding, error) {
	if !slices.ContainsFunc(w.facts.Versions, func(v source.Version) bool { return v.Number == version }) {
		return nil, errors.New("the source does not offer that version")
	}
	slog.Info(fmt.Sprintf("Simulating a plan for %s. The findings and the verdict that follow are the simulation's, and not the run's", version))
	s, p, looked := *w.session, *w.session.Profile, w.session.Record
	s.Profile, p.Version, s.Records = &p, version, record.Store{Client: s.Home.Client, Namespace: settings.ReadOnlyNamespace}
	s.Settings.ReadOnly, s.Settings.PlanOnly, s.Settings.Environment = true, true, looked.Environment
	found, err := detect.Look(ctx, &s, looked.Release, w.origin)
	if err != nil {
		return nil, err
	}
	if found.UpToDate {
		return nil, errors.New("that version is installed")
	}
	history, err := s.Ledger().History(ctx)
	if err != nil {
		return nil, err
	}
	s.Record = &record.Record{
		Run: looked.Run + " simulating " + version, Release: looked.Release, Operator: looked.Operator, Environment: looked.Environment,
		PlanOnly: true, Installed: found.Installed, Target: found.Target, Head: history.Head().Number,
	}
	s.Record.Target.Revision = s.Record.Head + 1
	defer func() {
		if err := s.Records.Delete(context.WithoutCancel(ctx), s.Record); err != nil {
			slog.Warn("The simulation's parts were not removed: " + err.Error())
		}
	}()
	if err = s.Records.Prepare(ctx); err == nil {
		err = record.Pinned.Put(ctx, s.Records, s.Record, &found.Pin)
	}
	if err == nil {
		err = plan.Act(ctx, &s)
	}
	if errors.Is(err, fault.ErrBlocked) {
		err = nil
	}
	return s.Record.Findings, err
}
