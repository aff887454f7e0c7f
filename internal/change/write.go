package change

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"belay/internal/kube"
)

var (
	immutableMessage = regexp.MustCompile(`(?i)immutable|cannot change roleRef|updates to \w+ spec .* forbidden|may not (be )?change|updates to \w+ are forbidden`)
	denialMessage    = regexp.MustCompile(`admission webhook ".*" denied|ValidatingAdmissionPolicy .* denied`)
)

// Immutable reports whether the API server refused a write because a field cannot change.
func Immutable(err error) bool {
	return apierrors.IsInvalid(err) && immutableMessage.MatchString(err.Error())
}

// Denied reports whether an admission webhook or policy refused a write.
func Denied(err error) bool { return err != nil && denialMessage.MatchString(err.Error()) }

// Outcome lists what a pass over the objects did.
type Outcome struct {
	// Written names the objects that carry this run's mark, as the API server returned them.
	Written []kube.Ref
	// Deferred holds the pairs that admission refused or whose kind is not served yet. The rollout may cure either.
	Deferred []Pair
	// Reason says why they were deferred.
	Reason error
}

// Write brings each object to its target, looking at it first. Repeating it sends nothing twice.
// An upgrade stops at the first refusal. A rollback puts back all that it can before it reports one.
func (s *Set) Write(ctx context.Context, c *kube.Client, pairs []Pair) (Outcome, error) {
	var outcome Outcome
	var failures error
	for _, pair := range pairs {
		var deferred error
		wrote := false
		err := c.Settle(ctx, func(ctx context.Context) (err error) {
			wrote, err = s.writeOne(ctx, c, pair)
			if deferred = nil; deferrable(err) {
				deferred, err = err, nil
			}
			return err
		})
		switch {
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", pair.Ref(), err))
			if !s.returning || ctx.Err() != nil || kube.Unreachable(err) {
				return outcome, failures
			}
		case deferred != nil:
			outcome.Deferred = append(outcome.Deferred, pair)
			outcome.Reason = errors.Join(outcome.Reason, fmt.Errorf("%s: %w", pair.Ref(), deferred))
		case wrote:
			outcome.Written = append(outcome.Written, pair.Ref())
		}
	}
	return outcome, failures
}

func deferrable(err error) bool {
	return kube.WebhookDown(err) || Denied(err) || errors.Is(err, kube.ErrNotServed) || apierrors.IsNotFound(err)
}

func (s *Set) writeOne(ctx context.Context, c *kube.Client, pair Pair) (bool, error) {
	ref := pair.Ref()
	api, err := c.Objects(ctx, ref)
	if err != nil {
		return false, err
	}
	live, err := api.Find(ctx, ref.Name)
	if err == nil && live != nil && live.GetDeletionTimestamp() != nil && s.replaces(ref) {
		live, err = nil, awaitGone(ctx, api, live)
	}
	if err != nil {
		return false, err
	}
	d, err := s.Decide(pair, live)
	if err != nil {
		return false, err
	}
	if d.Writes() {
		live, err = s.Send(ctx, api, d, false)
		if Immutable(err) && s.replaces(ref) {
			live, err = s.replace(ctx, api, d)
		}
		if err != nil {
			return false, err
		}
		slog.Info("Wrote " + ref.String())
	}
	if !s.wrote(live) {
		return d.Writes(), nil
	}
	return true, s.foldOwnership(ctx, api, live)
}

// Send sends a decision's write, or dry-runs that very request.
func (s *Set) Send(ctx context.Context, api kube.API[unstructured.Unstructured], d Decision, dryRun bool) (*unstructured.Unstructured, error) {
	options := kube.Write{DryRun: dryRun, FieldManager: s.Release.FieldManager(), Force: d.PatchType == types.ApplyPatchType}
	if d.Patch == nil {
		return api.Create(ctx, d.Desired, options)
	}
	return api.Patch(ctx, d.Desired.GetName(), d.PatchType, d.Patch, options)
}

// replaces holds for configuration on the way back too, which the upgrade may have made immutable. All its content is carried over.
func (s *Set) replaces(ref kube.Ref) bool {
	return slices.Contains(s.Replace, ref.Identity()) || s.returning && isConfiguration(ref)
}

func isConfiguration(ref kube.Ref) bool {
	return ref.APIVersion == "v1" && (ref.Kind == "ConfigMap" || ref.Kind == "Secret")
}

func (s *Set) replace(ctx context.Context, api kube.API[unstructured.Unstructured], d Decision) (*unstructured.Unstructured, error) {
	slog.Info("Replacing " + kube.RefOf(d.Live).String() + ", since a field that cannot change has changed")
	options := metav1.NewPreconditionDeleteOptions(string(d.Live.GetUID()))
	// The old pods must be gone first, or two operators would run side by side.
	options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	if err := api.Delete(ctx, d.Live.GetName(), *options); err != nil {
		return nil, err
	}
	if err := awaitGone(ctx, api, d.Live); err != nil {
		return nil, err
	}
	creation, err := s.creation(d.Desired)
	if err != nil {
		return nil, err
	}
	return s.Send(ctx, api, creation, false)
}

func awaitGone(ctx context.Context, api kube.API[unstructured.Unstructured], old *unstructured.Unstructured) error {
	return api.Await(ctx, kube.Named(old.GetName()), func(live []*unstructured.Unstructured) (bool, error) {
		return len(live) == 0 || live[0].GetUID() != old.GetUID(), nil
	})
}

// foldOwnership hands what a plain patch set to the release's applying manager.
// Otherwise the next server-side apply would conflict with those fields, and could not remove them.
func (s *Set) foldOwnership(ctx context.Context, api kube.API[unstructured.Unstructured], live *unstructured.Unstructured) error {
	if !s.ServerSide {
		return nil
	}
	manager := s.Release.FieldManager()
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(manager), manager)
	if patch != nil && err == nil {
		_, err = api.Patch(ctx, live.GetName(), types.JSONPatchType, patch, kube.Write{FieldManager: manager})
	}
	return err
}
