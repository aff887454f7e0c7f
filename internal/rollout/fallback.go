package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/home"
	"belay/internal/profile"
	"belay/internal/settings"
	"belay/internal/source"
)

// mayAct says why no fallback is carried out in this cluster, or returns nothing.
func (c *cluster) mayAct() string {
	switch e := c.environment; {
	case !c.profile.Agent.Acts():
		return "agent.autonomy is not act"
	case e.previous != nil || e.Proposed():
		return "only the first environment tries fallbacks"
	case len(e.clusters()) > 1:
		return "the first environment has several clusters"
	}
	return ""
}

// ownAttempts returns this rollout's attempts in the cluster, oldest first. Only the first environment's single cluster has fallbacks.
func (c *cluster) ownAttempts() []*Attempt {
	c.journal.lock.Lock()
	defer c.journal.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(c.journal.Attempts), func(a *Attempt) bool { return a.Environment != c.environment.Name || a.Cluster != c.secret })
}

// objectionTo keeps fallbacks within their number, and any attempt from being made twice. It does no I/O.
func objectionTo(f fallback.Fallback, failed *Attempt, attempts []*Attempt, most int) string {
	taken := 0
	for _, a := range attempts {
		if a.Fallback != nil {
			taken++
		}
		if !source.Same(a.From, failed.From) {
			continue
		}
		repeated := a.Fallback != nil && a.Fallback.String() == f.String() && source.Same(a.Version, failed.Version)
		if repeated || f.Version != "" && source.Same(a.Version, f.Version) {
			return "it has been tried"
		}
	}
	if taken >= most {
		return fmt.Sprintf("the limit of %d fallbacks has been reached", most)
	}
	return ""
}

// take begins the attempt that a fallback leads to, or says why it does not. That attempt is planned, gated and staged like any other.
func (c *cluster) take(ctx context.Context, failed *Attempt, facts *evidence.Case, f fallback.Fallback) (objection string, err error) {
	if objection = c.mayAct(); objection != "" {
		return objection, nil
	}
	if err := fallback.Automatic(facts, f); err != nil {
		return err.Error(), nil
	}
	if objection = objectionTo(f, failed, c.ownAttempts(), c.profile.Agent.MostAttempts()); objection != "" {
		return objection, nil
	}
	next := &Attempt{
		Environment: failed.Environment, Cluster: failed.Cluster, From: failed.From, Version: failed.Version, Tag: failed.Tag, Goal: failed.Goal,
		Digest: failed.Digest, ValuesSecret: failed.ValuesSecret, Fallback: &f,
	}
	switch f.Kind {
	case fallback.Intermediate:
		next.Version, next.Tag, next.Digest, next.ValuesSecret = f.Version, "", "", ""
	case fallback.OtherPatch:
		next.Version, next.Tag, next.Digest = f.Version, "", ""
	case fallback.MoveValues:
		next.ValuesSecret, err = c.storeMoves(ctx, failed, facts, f)
	case fallback.Dependency:
		objection, err = c.upgradeDependency(ctx, failed, *fallback.Need(facts, f.Operator))
	case fallback.Retry, fallback.AddHook, fallback.Hold:
	}
	if objection != "" || err != nil {
		return objection, err
	}
	next.Started = time.Now()
	return "", c.note(ctx, failed, "carrying out the fallback: "+f.String(), func() {
		failed.Replan.Taken = &f
		c.journal.add(next)
	})
}

// storeMoves keeps the moved values in a Secret, over those that the failed attempt had.
func (c *cluster) storeMoves(ctx context.Context, failed *Attempt, facts *evidence.Case, f fallback.Fallback) (string, error) {
	values, err := fallback.Overlay(facts, f.Moves)
	if err != nil {
		return "", err
	}
	if failed.ValuesSecret != "" {
		earlier, err := c.home.Values(ctx, failed.ValuesSecret)
		if err != nil {
			return "", err
		}
		values = profile.Layered(earlier, values)
	}
	data, err := json.Marshal(values)
	if err != nil {
		return "", err
	}
	owner, err := c.journal.reference(ctx)
	if err != nil {
		return "", err
	}
	meta := metav1.ObjectMeta{Name: c.nameOf(failed, "values"), OwnerReferences: []metav1.OwnerReference{owner}}
	return meta.Name, home.PutSecret(ctx, c.home.Client, c.home.Namespace, &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{home.ValuesKey: data}})
}

// upgradeDependency is a rollout of the dependency under its own profile, through this cluster alone and no further than the need allows.
func (c *cluster) upgradeDependency(ctx context.Context, failed *Attempt, need profile.Dependency) (objection string, err error) {
	p, err := c.home.Profile(ctx, need.Operator, "")
	if err != nil {
		return err.Error(), context.Cause(ctx)
	}
	first := p.Route()[0]
	switch {
	case p.Manual:
		return "its profile has it upgraded only when a person asks", nil
	case slices.ContainsFunc(slices.Concat(c.needs, c.helped), func(o *operator) bool { return o.name == need.Operator }):
		return "this rollout has carried it as far as it goes", nil
	case first.Proposed() || !slices.Equal(slices.Concat(first.Clusters()...), []string{c.secret}):
		return "this cluster is not its own first environment", nil
	}
	origin, err := source.Open(ctx, p, c.home.Secret)
	var offered []source.Version
	if err == nil {
		offered, err = origin.Versions(ctx)
	}
	if err != nil {
		return err.Error(), context.Cause(ctx)
	}
	beyond, met := beyondNeed(need, offered)
	if !met {
		return "its source offers no version that meets the need", nil
	}
	if err := c.note(ctx, failed, "upgrading the dependency "+need.Operator, func() {}); err != nil {
		return "", err
	}
	own := *c.rollout
	// No person has asked for this operator, so a version of it that has failed stays held.
	own.settings.Version, own.settings.Accept, own.settings.Profile, own.settings.Until, own.settings.Trigger = "", nil, "", first.Name, settings.ByEvent
	dependency := own.newOperator(need.Operator, p, nil)
	// This comes after the edition is taken, since it is no edit of the profile.
	p.Skip = append(p.Skip, beyond...)
	dependency.carry(ctx)
	c.helped = append(c.helped, dependency)
	if outcome := dependency.outcome(); dependency.err != nil || !dependency.journal.upgraded() {
		return fmt.Sprintf("its own rollout ended as %s", outcome.State), context.Cause(ctx)
	}
	return "", nil
}

// beyondNeed returns the versions after the newest one that meets a need, and whether any does.
func beyondNeed(need profile.Dependency, offered []source.Version) (beyond []string, met bool) {
	for _, v := range slices.Backward(offered) {
		if met, _ := need.MetBy(v.Number); met {
			return beyond, true
		}
		beyond = append(beyond, v.Number)
	}
	return nil, false
}

// withHelped returns the operators, and the dependencies that their fallbacks carried.
func withHelped(operators []*operator) []*operator {
	var all []*operator
	for _, o := range operators {
		all = append(append(all, withHelped(o.helped)...), o)
	}
	return all
}

// policy is the profile's, with what fallbacks have learnt. Every environment stops where a detour succeeded,
// and this rollout does not come back to a patch that it has left for another.
func (c *cluster) policy() source.Policy {
	policy := source.PolicyOf(c.session.Profile, time.Now())
	for _, a := range c.journal.attempts() {
		if a.Fallback != nil && a.Fallback.Kind == fallback.Intermediate && a.succeeded() {
			policy.Stops = append(slices.Clip(policy.Stops), a.Version)
		}
	}
	for _, a := range c.ownAttempts() {
		if a.Replan != nil && a.Replan.Taken != nil && a.Replan.Taken.Kind == fallback.OtherPatch {
			policy.Skip = append(slices.Clip(policy.Skip), a.Version)
		}
	}
	return policy
}
