package change

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
)

// Fate is what becomes of an object that the target no longer has.
type Fate int

// The first three leave the object alone. The others delete it, each at its own moment of a run.
const (
	// Untouched objects are gone already, belong to another release, or are in the target under another name for their kind.
	Untouched Fate = iota
	// Kept objects carry Helm's keep policy.
	Kept
	// Spared objects may hold data, and the set is sparing.
	Spared
	// Gatekeeper objects can refuse other writes.
	Gatekeeper
	// Runner objects run pods, which may hold a lock or a port that their successors need.
	Runner
	// Passive objects may be needed by the old pods, so they go once the new ones have converged.
	Passive
	// Stateful objects hold data. They go last, at promotion, and only with the user's consent.
	Stateful
)

// Removal is an object that the target no longer has.
type Removal struct {
	Live *unstructured.Unstructured
	Fate Fate
}

// Judge looks at an object that the target no longer has.
func (s *Set) Judge(ctx context.Context, c *kube.Client, object *unstructured.Unstructured) (Removal, error) {
	live, err := c.Find(ctx, kube.RefOf(object))
	if err != nil || live == nil {
		return Removal{}, err
	}
	for _, pair := range s.Pairs {
		if pair.Ref().String() != kube.RefOf(live).String() {
			continue
		}
		// One object can be served under two groups.
		if twin, err := c.Find(ctx, pair.Ref()); err != nil || twin != nil && twin.GetUID() == live.GetUID() {
			return Removal{Live: live}, err
		}
	}
	return Removal{live, s.fate(live)}, nil
}

func (s *Set) fate(live *unstructured.Unstructured) Fate {
	switch {
	case s.Release.Foreign(live), live.GetDeletionTimestamp() != nil, s.returning && release.Owner(live) == "":
		return Untouched
	case live.GetAnnotations()[release.PolicyAnnotation] == release.PolicyKeep:
		return Kept
	case s.Sparing && isConfiguration(kube.RefOf(live)) && !s.HoldsOthersData(live):
		return Passive
	case HoldsData(live) || s.HoldsOthersData(live):
		if s.Sparing {
			return Spared
		}
		return Stateful
	case slices.Contains([]string{kube.ValidatingWebhooks.Group, kube.APIServices.Group}, live.GroupVersionKind().Group):
		return Gatekeeper
	case slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod"}, live.GetKind()):
		return Runner
	default:
		return Passive
	}
}

// HoldsData reports whether deleting an object could destroy something that no manifest can bring back.
func HoldsData(object *unstructured.Unstructured) bool {
	whenDeleted, _, _ := unstructured.NestedString(object.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return !builtIn(object) || whenDeleted == "Delete" ||
		slices.Contains([]string{"Namespace", "PersistentVolumeClaim", "PersistentVolume", "Secret"}, object.GetKind())
}

// HoldsOthersData reports whether a live ConfigMap or Secret has data that the release did not write.
func (s *Set) HoldsOthersData(live *unstructured.Unstructured) bool {
	owners := ownershipOf(live, s.Release.FieldManager())
	writers := slices.Concat(owners.others(fieldPath{}.field("data")), owners.others(fieldPath{}.field("binaryData")))
	return isConfiguration(kube.RefOf(live)) && len(writers) > 0 && (!s.Release.Manifests || !onlyInstallers(writers))
}

// Foresee lists the deletions among the removals, for the plan. An upgrade makes no others.
func Foresee(removals []Removal) record.Deletions {
	deletions := record.Deletions{}
	for _, removal := range removals {
		if removal.Fate >= Gatekeeper {
			deletions[removal.Live.GetUID()] = removal.Fate == Stateful
		}
	}
	return deletions
}

// Prune deletes the removals with one of the given fates, and returns all the removals as it found them.
func (s *Set) Prune(ctx context.Context, c *kube.Client, fates ...Fate) ([]Removal, error) {
	removals := make([]Removal, len(s.Removals))
	for i, object := range s.Removals {
		err := c.Settle(ctx, func(ctx context.Context) (err error) {
			if removals[i], err = s.Judge(ctx, c, object); err != nil || !slices.Contains(fates, removals[i].Fate) {
				return err
			}
			// The object may be another than the plan saw, or may have gained data since.
			if consented, foreseen := s.foreseen[removals[i].Live.GetUID()]; !s.returning && (!foreseen || removals[i].Fate == Stateful && !consented) {
				removals[i].Fate = Spared
				return nil
			}
			slog.Info("Deleting " + kube.RefOf(object).String())
			return Delete(ctx, c, removals[i].Live, false)
		})
		if err != nil {
			return nil, fmt.Errorf("deleting %s: %w", kube.RefOf(object), err)
		}
	}
	return removals, nil
}

// Delete deletes that very object, or dry-runs it.
func Delete(ctx context.Context, c *kube.Client, live *unstructured.Unstructured, dryRun bool) error {
	api, err := c.Objects(ctx, kube.RefOf(live))
	if err != nil {
		return err
	}
	options := metav1.NewPreconditionDeleteOptions(string(live.GetUID()))
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return api.Delete(ctx, live.GetName(), *options)
}
