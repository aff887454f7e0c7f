package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
)

// errNotYet marks a write that can be judged only after earlier parts of the same upgrade.
var errNotYet = errors.New("not yet")

// trial is one dry run.
type trial struct {
	object *unstructured.Unstructured
	send   func(context.Context) error
}

func (c *Check) dryRuns(ctx context.Context, set *change.Set, decisions []change.Decision, removals []change.Removal) ([]finding.Finding, error) {
	trials := c.trials(set, decisions, removals)
	created := map[string]bool{}
	for _, d := range decisions {
		created[kube.RefOf(d.Desired).String()] = d.Live == nil
	}
	for _, hook := range c.hooksThatRun() {
		created[kube.RefOf(hook.Object).String()] = true
	}
	results := make([][]finding.Finding, len(trials))
	err := inParallel(ctx, len(trials), func(ctx context.Context, i int) error {
		object := trials[i].object
		name := kube.RefOf(object).String()
		if c.ReadOnly {
			results[i] = []finding.Finding{finding.Warn(finding.WriteUnchecked, "read-only", name,
				"This plan is read-only, so it skipped the server-side dry runs: permissions, admission and immutable fields are unchecked.",
				"Plan under an account that may write before you rely on the verdict.")}
			return nil
		}
		var refusal error
		err := c.Cluster.Settle(ctx, func(ctx context.Context) error {
			if refusal = trials[i].send(ctx); apierrors.IsConflict(refusal) {
				return refusal
			}
			return nil
		})
		if err != nil || kube.Unreachable(refusal) {
			return fmt.Errorf("dry-running %s: %w", name, refusal)
		}
		if refusal != nil {
			results[i] = []finding.Finding{c.judgeRefusal(object, refusal, created)}
		}
		return nil
	})
	return grouped(slices.Concat(results...)), err
}

func (c *Check) trials(set *change.Set, decisions []change.Decision, removals []change.Removal) []trial {
	var trials []trial
	for i, d := range decisions {
		if d.Writes() && (d.Live == nil || !set.Release.Foreign(d.Live)) {
			trials = append(trials, trial{d.Desired, func(ctx context.Context) error { return c.tryWrite(ctx, set, set.Pairs[i], d) }})
		}
	}
	for _, removal := range removals {
		if removal.Fate >= change.Gatekeeper {
			trials = append(trials, trial{removal.Live, func(ctx context.Context) error { return change.Delete(ctx, c.Cluster, removal.Live, true) }})
		}
	}
	for _, hook := range c.hooksThatRun() {
		trials = append(trials, trial{hook.Object, func(ctx context.Context) error {
			api, err := c.Cluster.Objects(ctx, kube.RefOf(hook.Object))
			if err == nil {
				_, err = api.Create(ctx, hook.Object, kube.Write{DryRun: true})
			}
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
			return err
		}})
	}
	return trials
}

// tryWrite dry-runs a decision. That holds for one version of the object, so it is made again if the object has changed.
func (c *Check) tryWrite(ctx context.Context, set *change.Set, pair change.Pair, d change.Decision) error {
	api, err := c.Cluster.Objects(ctx, pair.Ref())
	if err != nil {
		return err
	}
	_, err = set.Send(ctx, api, d, true)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && d.Live != nil {
		var live *unstructured.Unstructured
		if live, err = api.Find(ctx, pair.Ref().Name); err != nil {
			return err
		}
		if d, err = set.Decide(pair, live); err != nil || !d.Writes() {
			return err
		}
		_, err = set.Send(ctx, api, d, true)
	}
	if (apierrors.IsInvalid(err) || kube.OffSchema(err)) && !change.Denied(err) && slices.Contains(c.Reshaped, pair.Target.GroupVersionKind().GroupKind()) {
		return errNotYet
	}
	return err
}

func (c *Check) judgeRefusal(object *unstructured.Unstructured, refusal error, created map[string]bool) finding.Finding {
	ref := kube.RefOf(object)
	name := ref.String()
	switch {
	case errors.Is(refusal, errNotYet), errors.Is(refusal, kube.ErrNotServed), awaitsCreation(object, refusal, created),
		strings.Contains(refusal.Error(), "does not support dry run"):
		return finding.Info(finding.WriteUnchecked, "not-yet", name,
			"These writes cannot be dry-run before the upgrade: they need something that it creates, or pass a webhook that allows no dry run.")
	case kube.WebhookDown(refusal), change.Denied(refusal) && c.ownWebhookSpoke(refusal):
		return finding.Warn(finding.WriteUnchecked, name, name,
			fmt.Sprintf("A webhook stands in the way of writing %s now: %v. Belay tries again once the new pods run.", name, refusal),
			"If the new version does not cure this, mend the webhook or the object first.")
	case change.Immutable(refusal):
		fix := "Set the values so that the field stays as it is, or accept this finding to have the object deleted and made again."
		if change.HoldsData(object) {
			fix = "Set the values so that the field stays as it is. Belay never replaces an object that holds data."
		}
		return finding.Block(finding.ImmutableField, name, name, fmt.Sprintf("The target changes a field of %s that cannot change: %v", name, refusal), fix)
	case apierrors.IsForbidden(refusal) && strings.Contains(refusal.Error(), " cannot "):
		return finding.Block(finding.PermissionMissing, ref.Kind, name, refusal.Error(), "Grant that right to the account that Belay runs as.")
	default:
		return finding.Block(finding.WriteRefused, name, name, fmt.Sprintf("The API server refuses %s: %v", name, refusal),
			"Mend the values, or the rule that refuses it.")
	}
}

// awaitsCreation reports whether a write was refused for want of a namespace, role or account that the upgrade makes first.
func awaitsCreation(object *unstructured.Unstructured, refusal error, created map[string]bool) bool {
	if !strings.Contains(refusal.Error(), "not found") {
		return false
	}
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(object.Object, path...)
		return value
	}
	namespace := object.GetNamespace()
	return slices.ContainsFunc([]kube.Ref{
		{Kind: "Namespace", Name: namespace},
		{Kind: text("roleRef", "kind"), Name: text("roleRef", "name")},
		{Kind: text("roleRef", "kind"), Namespace: namespace, Name: text("roleRef", "name")},
		{Kind: "ServiceAccount", Namespace: namespace, Name: text("spec", "serviceAccountName")},
	}, func(needed kube.Ref) bool { return created[needed.String()] })
}

// ownWebhookSpoke reports whether the installed operator refused, whose successor may think otherwise.
func (c *Check) ownWebhookSpoke(refusal error) bool {
	for _, object := range c.Plan.From.Objects {
		webhooks, _ := object.Object["webhooks"].([]any)
		for _, webhook := range webhooks {
			if fields, _ := webhook.(map[string]any); strings.Contains(refusal.Error(), fmt.Sprintf("webhook %q", fields["name"])) {
				return true
			}
		}
	}
	return false
}
