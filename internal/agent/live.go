package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay/internal/agent/consult"
	"belay/internal/agent/model"
	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/stage/detect"
	"belay/internal/stage/plan"
)

// consultation returns nil if the profile names no model, or if it cannot be asked safely.
func (v *visit) consultation(ctx context.Context) *consult.Consultation {
	settings := v.session.Profile.Agent.Model
	if settings == (profile.Model{}) {
		return nil
	}
	var secret map[string][]byte
	var endpoint *model.Endpoint
	err := v.learnSecrets(ctx)
	if err == nil && settings.Secret != "" {
		secret, err = v.session.Home.Secret(ctx, settings.Secret)
	}
	if err == nil {
		endpoint, err = model.Open(settings, secret)
	}
	if err != nil {
		consult.Unavailable(&v.advice, v.facts, settings.Name, err)
		return nil
	}
	return &consult.Consultation{Endpoint: endpoint, Case: v.facts, Secrets: v.result.Secrets, Simulate: v.simulate, Events: v.events}
}

// learnSecrets reads the Secrets that the operator's pods could mount, and so could print.
func (v *visit) learnSecrets(ctx context.Context) error {
	const longestCredential = 8 << 10
	secrets, s := v.result.Secrets, v.session
	namespaces := []string{s.Record.Release.Namespace}
	for _, object := range slices.Concat(v.facts.Plan.From.Everything(), v.facts.Plan.To.Everything()) {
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
					secrets.Add(line)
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

func (v *visit) events(ctx context.Context) ([]string, error) {
	const most = 100
	var lines []string
	s := v.session
	err := kube.For[corev1.Event](s.Cluster, kube.Events, s.Record.Release.Namespace).Each(ctx, kube.Selection{Fields: "type=Warning"}, func(e *corev1.Event) error {
		lines = append(lines, fmt.Sprintf("%s %s/%s %s: %s", e.LastTimestamp.UTC().Format(time.RFC3339), e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Reason, e.Message))
		slices.Sort(lines)
		lines = lines[max(0, len(lines)-most):]
		return nil
	})
	return lines, err
}

// simulate is a read-only detect and plan. Their parts lie in the agent's own namespace while they last, and no record is saved.
func (v *visit) simulate(ctx context.Context, version string) ([]finding.Finding, error) {
	s, p, looked := *v.session, *v.session.Profile, v.session.Record
	s.Profile, p.Version, s.Records = &p, version, v.ownStore()
	s.Settings.ReadOnly, s.Settings.PlanOnly, s.Settings.Environment = true, true, looked.Environment
	found, err := detect.Look(ctx, &s, looked.Release, v.origin)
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
