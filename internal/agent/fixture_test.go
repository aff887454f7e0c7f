package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"belay/internal/agent/evidence"
	"belay/internal/agent/usage"
	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/redact"
	"belay/internal/release"
	"belay/internal/source"
	"belay/internal/workload/pod"
)

func parse[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: parse[map[string]any](t, text)}
}

const brokerCRD = `
metadata: {name: brokers.queue.example.test}
spec:
  group: queue.example.test
  names: {kind: Broker, plural: brokers}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
        pigeonPost: {type: object}, smokeSignals: {type: object}, flushInterval: {type: string}, engine: {type: string}}}}}}
status: {storedVersions: [v1beta1, v1]}`

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: queue, namespace: ops}, spec: {template: {spec: {containers: [{
  name: operator, image: "registry.example/queue:%s", args: [--fast-path=true, "--feature-gates=LazyAcks=true", %s], env: [{name: DB_LOGIN, value: tiny}]}]}}}}`

// planned is a routine plan from 1.0.0 to 1.2.1, in a cluster with nine Brokers, five of which use pigeonPost.
func planned(t *testing.T, notes string) *evidence.Case {
	c := &evidence.Case{
		Record: &record.Record{Run: "run-1", Release: release.ID{Name: "queue", Namespace: "ops"}, State: record.Accepted, Verdict: finding.Routine},
		Plan:   &record.Plan{}, Profile: &profile.Profile{}, Operators: []string{"vault"},
		Notes:             []source.Note{{Version: "1.2.1", Title: "Changelog", Text: notes}},
		InstalledDefaults: parse[map[string]any](t, "{logLevel: info, replicas: 1, web: {port: 80}}"),
		TargetDefaults:    parse[map[string]any](t, "{logging: {verbosity: info, json: false}, replicas: 1, server: {port: 80}, sidecar: {image: ''}}"),
	}
	c.Record.Installed.Version, c.Record.Target.Version = "1.0.0", "1.2.1"
	for _, number := range []string{"0.9.0", "1.0.0", "1.0.1", "1.1.0", "1.1.1", "1.2.0", "1.2.1", "1.2.2-rc.1", "1.3.0"} {
		c.Versions = append(c.Versions, source.Version{Number: number, Tag: number})
	}
	c.Plan.From.CRDs = []crd.CRD{parse[crd.CRD](t, brokerCRD)}
	c.Plan.To.CRDs = c.Plan.From.CRDs
	c.Plan.From.Revision.Values = parse[map[string]any](t, "{logLevel: debug, web: {port: 8080}}")
	c.Plan.From.Objects = []*unstructured.Unstructured{object(t, fmt.Sprintf(deployment, "1.0.0", "--old-cache"))}
	c.Plan.To.Objects = []*unstructured.Unstructured{object(t, fmt.Sprintf(deployment, "1.2.1", "--new-cache"))}
	surveying(c, func(_ context.Context, _ *crd.CRD, visit func(*unstructured.Unstructured) error) error {
		for i := range 9 {
			spec := "{engine: steam, flushInterval: 5s}"
			if i < 5 {
				spec = "{engine: diesel, pigeonPost: {birds: 3}}"
			}
			if err := visit(object(t, fmt.Sprintf("{metadata: {name: b%d, namespace: ops}, spec: %s, status: {smokeSignals: 1}}", i, spec))); err != nil {
				return err
			}
		}
		return nil
	})
	return c
}

func surveying(c *evidence.Case, scan usage.Scanner) {
	c.Survey = func(ctx context.Context, terms []usage.Term) usage.Survey {
		return usage.Take(ctx, c.Plan, scan, terms)
	}
}

// handedOver is a case as a step gets it from a rollout.
func handedOver(t *testing.T, c *evidence.Case, secrets ...string) *evidence.Case {
	var known redact.Secrets
	for _, secret := range secrets {
		known.Add(secret)
	}
	text, err := json.Marshal(c.Masked(&known))
	require.NoError(t, err)
	received := &evidence.Case{Survey: c.Survey}
	require.NoError(t, json.Unmarshal(text, received))
	return received
}

// crashed is that upgrade after its pod has said these lines and been rolled back.
func crashed(t *testing.T, notes string, lines ...string) *evidence.Case {
	c, now := planned(t, notes), time.Now()
	c.Record.State, c.Record.FirstWrite = record.RolledBack, now
	c.Record.Steps = []record.StepRun{{Name: "apply", Ended: now, Error: "Deployment/ops/queue: new pod queue-1 keeps crashing"}, {Name: "rollback", Ended: now}}
	c.Record.Logs = []pod.Log{{Pod: "ops/queue-1", Status: "CrashLoopBackOff", Lines: lines}}
	return c
}

func blocked(t *testing.T, notes string, findings ...finding.Finding) *evidence.Case {
	c := planned(t, notes)
	c.Record.State, c.Record.Verdict, c.Record.Findings = record.Blocked, finding.Blocked, findings
	return c
}

func block(kind finding.Kind, subject string) finding.Finding {
	return finding.Block(kind, subject, "ops/queue", "The plan found a fault in "+subject+".", "Mend it.")
}

func warnings(findings []finding.Finding) []string {
	var ids []string
	for _, f := range findings {
		if f.Severity != finding.SeverityInfo {
			ids = append(ids, f.ID)
		}
	}
	return ids
}
