package verify

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
)

// A check gets this long where it may well fail: before the upgrade, and in a rollback if it failed before.
const (
	briefWait    = 30 * time.Second
	briefRequest = 5 * time.Second
)

// maxMessage keeps a result small enough for the run record.
const maxMessage = 4 << 10

// occasion says when a check runs.
type occasion string

const (
	before occasion = "before"
	after  occasion = "after"
	soaked occasion = "soaked"
)

// checker runs one of the profile's checks once.
type checker struct {
	profile.Check
	client   *kube.Client
	subject  Subject
	occasion occasion
	// doomed says that the check failed on this same version before.
	doomed bool
	// find receives what the check has to say besides its result.
	find func(...finding.Finding)
}

func (k checker) limit() time.Duration {
	switch {
	case k.occasion != before && !k.doomed:
		return cmp.Or(k.Timeout.Duration, k.subject.Timeout)
	case k.HTTP != nil || k.PromQL != nil:
		return min(briefRequest, cmp.Or(k.Timeout.Duration, k.subject.Timeout))
	}
	return cmp.Or(k.Timeout.Duration, min(briefWait, k.subject.Timeout))
}

// admit finds, without writing, the mistakes that no version of the operator can mend.
func (k checker) admit(ctx context.Context) (err error) {
	switch {
	case k.Canary != nil:
		// An operator that is down may be the very reason for the upgrade.
		var earlier *unstructured.Unstructured
		if earlier, err = k.findCanary(ctx); kube.WebhookDown(err) {
			return nil
		}
		if earlier == nil && err == nil {
			err = k.secrets().admit(ctx)
		}
	case k.HTTP != nil:
		_, err = k.connect(ctx, k.HTTP.Endpoint)
	case k.PromQL != nil:
		_, err = k.connect(ctx, k.PromQL.Endpoint)
	}
	return err
}

func (k checker) run(ctx context.Context) (Result, error) {
	began := time.Now()
	var seen string
	var err error
	switch {
	case k.Canary != nil:
		seen, err = k.runCanary(ctx)
	case k.HTTP != nil:
		seen, err = k.runHTTP(ctx)
	case k.PromQL != nil:
		seen, err = k.runPromQL(ctx)
	default:
		seen, err = k.runPods(ctx)
	}
	if err != nil {
		seen = err.Error()
	}
	if len(seen) > maxMessage {
		// The cause comes first, and a log's last lines tell the most.
		seen = strings.ToValidUTF8(seen[:maxMessage/4]+"\n…\n"+seen[len(seen)-maxMessage*3/4:], "")
	}
	if k.occasion == before && ctx.Err() == nil {
		verb := map[bool]string{true: "passes", false: "fails"}[err == nil]
		slog.Info(fmt.Sprintf("Before the upgrade, check %s %s: %s", k.Name, verb, seen))
	}
	return Result{Name: k.Name, Passed: err == nil, Message: seen, Seconds: time.Since(began).Round(time.Millisecond).Seconds()}, err
}

// checksPass runs the checks side by side. Jobs and chart tests are not repeated after the soak.
func (p *prover) checksPass(ctx context.Context, when occasion) error {
	var tasks []func(context.Context) error
	for _, check := range p.subject.Checks {
		if p.subject.Returning && check.SkipBaseline || when == soaked && (check.Job != nil || check.HelmTest != nil) {
			continue
		}
		k := checker{Check: check, client: p.client, subject: p.subject, occasion: when, find: p.find}
		k.doomed = p.subject.Returning && p.baseline.failed(check.Name)
		tasks = append(tasks, func(ctx context.Context) error {
			result, err := k.run(ctx)
			if err != nil && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return p.judge(k, result)
		})
	}
	return together(ctx, tasks...)
}

func (p *prover) judge(k checker, result Result) error {
	p.mu.Lock()
	p.report.Checks = append(slices.DeleteFunc(p.report.Checks, func(r Result) bool { return r.Name == k.Name }), result)
	slices.SortFunc(p.report.Checks, func(a, b Result) int { return cmp.Compare(a.Name, b.Name) })
	p.mu.Unlock()
	if result.Passed {
		p.saw("check " + k.Name + ": " + result.Message)
		return nil
	}
	f := finding.Block(finding.CheckFailed, k.Name, "check "+k.Name, result.Message, "Read the operator's last log lines, in the step's log or the report.")
	switch {
	case k.doomed:
		f = existing(f)
	case p.baseline.failed(k.Name):
		f.Message += " (it failed before the upgrade too)"
		f.Fix = "Make sure that the check itself is right."
	}
	return p.blame(f)
}
