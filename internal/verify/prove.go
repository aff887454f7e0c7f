package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/workload"
	"belay/internal/workload/pod"
)

// probePatience is how long an API or a webhook may stay down once the pods are ready: time for a certificate to be injected.
const probePatience = 90 * time.Second

// Prove shows that the subject works, and watches it through the soak. It returns an error at the first fault
// that the baseline does not excuse, with the report so far. It asks for the removal of all that its checks create.
func Prove(ctx context.Context, c *kube.Client, s Subject, b Baseline, soak time.Duration) (Report, error) {
	p := &prover{client: c, subject: s, baseline: b}
	err := p.prove(ctx, soak)
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil && p.report.Logs == nil:
		p.report.Logs = p.lastWords(ctx)
	case err == nil:
		p.report.Verified = slices.ContainsFunc(p.report.Checks, func(r Result) bool { return r.Passed }) &&
			!slices.ContainsFunc(p.report.Findings, func(f finding.Finding) bool { return f.Kind() == finding.CheckFailed })
		if !p.report.Verified {
			f := finding.Info(finding.Unverified, "", s.Release, "the release has converged, and no independent check proves that its service works")
			f.Fix = "Add a check to the profile: a canary, http, promql, job or helmTest."
			p.find(f)
		}
	}
	return p.report, err
}

type prover struct {
	client   *kube.Client
	subject  Subject
	baseline Baseline
	crds     []crd

	mu     sync.Mutex
	report Report
}

func (p *prover) prove(ctx context.Context, soak time.Duration) (err error) {
	if p.crds, err = readCRDs(ctx, p.client, p.subject.CRDs); err != nil {
		return err
	}
	if err := p.examine(ctx, after); err != nil || soak <= 0 {
		return err
	}
	if err := p.soak(ctx, soak); err != nil {
		return err
	}
	if err := p.examine(ctx, soaked); err != nil {
		return fmt.Errorf("after the soak: %w", err)
	}
	return nil
}

// examine goes from what is cheap to see to what takes a working operator, and stops early if the operator keeps crashing.
func (p *prover) examine(ctx context.Context, when occasion) error {
	election := newElection(p)
	if err := together(ctx, p.podsAreNew, election.glance); err != nil {
		return err
	}
	return p.guarded(ctx, crashLoop, func(ctx context.Context) error {
		if err := together(ctx, election.awaitHolders, p.surfaceAnswers); err != nil {
			return err
		}
		checks := func(ctx context.Context) error { return p.checksPass(ctx, when) }
		if err := together(ctx, election.awaitRenewals, checks); err != nil {
			return err
		}
		return p.nothingAils(ctx)
	})
}

func (p *prover) podsAreNew(ctx context.Context) error {
	s := p.subject
	rollout, err := workload.Await(ctx, p.client, s.Objects, workload.Options{
		Policy: s.Policy, Timeout: s.Timeout, Since: p.baseline.Taken, Returning: s.Returning, Accept: s.Accept, OldPodsGone: true,
		UnreadyNodes: p.baseline.UnreadyNodes(),
	})
	p.find(rollout.Findings...)
	p.saw(rollout.Evidence...)
	if err != nil {
		p.report.Logs = rollout.Logs
		return err
	}
	states, err := workload.Observe(ctx, p.client, s.Objects)
	if err != nil {
		return err
	}
	for _, was := range p.baseline.Workloads {
		at := slices.IndexFunc(states, func(state workload.State) bool { return state.Ref == was.Ref })
		if at < 0 {
			err = p.awaitEnd(ctx, was)
		} else if len(states[at].Pods()) == 0 {
			err = p.blame(finding.Block(finding.WorkloadStopped, was.Ref.String(), was.Ref.String(),
				"it ran pods before the upgrade and runs none now", "Set its replicas in the values, or accept this if it is meant to stop."))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitEnd waits out the terminating pods of a workload that the release no longer has. They could pass a check in its successor's place.
func (p *prover) awaitEnd(ctx context.Context, was NotedWorkload) error {
	ctx, cancel := context.WithTimeout(ctx, p.subject.Timeout)
	defer cancel()
	for _, old := range was.Pods {
		err := kube.For[corev1.Pod](p.client, kube.Pods, was.Ref.Namespace).Await(ctx, kube.Named(old.Name), func(live []*corev1.Pod) (bool, error) {
			return len(live) == 0 || live[0].UID != old.UID || live[0].DeletionTimestamp == nil, nil
		})
		if err != nil {
			return fmt.Errorf("waiting for old pod %s to end: %w", old.Name, err)
		}
	}
	return nil
}

// surfaceAnswers maps the surface anew at each try, because an operator may still be replacing its webhooks.
func (p *prover) surfaceAnswers(ctx context.Context) error {
	var seen outcomes
	err := within(ctx, min(p.subject.Timeout, probePatience), func(ctx context.Context) error {
		surface, err := mapSurface(ctx, p.client, p.subject, p.crds, p.baseline.Services)
		if err != nil {
			return err
		}
		seen = surface.probe(ctx)
		if at := slices.IndexFunc(seen.failed(), p.counts); at >= 0 {
			return errorOf(seen.failed()[at])
		}
		return nil
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p.saw(seen.evidence()...)
	return cmp.Or(p.blame(seen.failed()...), err)
}

// counts reports whether a fault fails the run.
func (p *prover) counts(f finding.Finding) bool {
	return f.Severity == finding.SeverityBlock && !slices.Contains(p.baseline.Faults, f.ID) && !slices.Contains(p.subject.Accept, f.ID)
}

// blame reports the faults, and returns an error for those that count.
func (p *prover) blame(faults ...finding.Finding) error {
	var errs []error
	for _, f := range faults {
		switch {
		case p.counts(f):
			errs = append(errs, errorOf(f))
		case slices.Contains(p.baseline.Faults, f.ID):
			f = existing(f)
		}
		p.find(f)
	}
	return errors.Join(errs...)
}

func existing(f finding.Finding) finding.Finding {
	return finding.Warn(finding.ExistingFault, f.ID, f.Object, f.Message+" (it was so before the upgrade too)", f.Fix)
}

func errorOf(f finding.Finding) error { return errors.New(f.Object + ": " + f.Message) }

func (p *prover) find(found ...finding.Finding) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.Findings = finding.Merge(p.report.Findings, found)
	finding.Accept(p.report.Findings, p.subject.Accept)
}

func (p *prover) saw(evidence ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, line := range evidence {
		if !slices.Contains(p.report.Evidence, line) {
			p.report.Evidence = append(p.report.Evidence, line)
			slog.Info("Seen: " + line)
		}
	}
}

// lastWords takes one pod of each workload: the one that restarted most, or else the leader.
func (p *prover) lastWords(ctx context.Context) []pod.Log {
	hurried := p.client.WithPatience(0)
	// This only adds to another error, so what cannot be read is left out.
	states, _ := workload.Observe(ctx, hurried, p.subject.Objects)
	locks, _ := workload.Locks(ctx, hurried, states)
	weight := func(candidate *corev1.Pod) int32 {
		if slices.ContainsFunc(locks, func(lock workload.Lock) bool { return lock.Holder == candidate }) {
			return 2*pod.Restarts(candidate) + 1
		}
		return 2 * pod.Restarts(candidate)
	}
	heaviestFirst := func(a, b *corev1.Pod) int { return cmp.Compare(weight(b), weight(a)) }
	var pods []*corev1.Pod
	for _, state := range states {
		if candidates := state.Pods(); len(candidates) > 0 {
			pods = append(pods, slices.MinFunc(candidates, heaviestFirst))
		}
	}
	slices.SortStableFunc(pods, heaviestFirst)
	return pod.Explain(ctx, hurried, pods)
}

// together runs the tasks side by side, and ends the rest at the first error.
func together(ctx context.Context, tasks ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range tasks {
		group.Go(func() error { return task(ctx) })
	}
	return group.Wait()
}
