package plan

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/crd"
	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// crdsAtOnce is low because one CRD can take many megabytes to decode.
const crdsAtOnce = 4

func (d *Draft) addCRD(object *unstructured.Unstructured, inManifest bool) error {
	if object.GroupVersionKind().Version != kube.CRDs.Version {
		d.notServed(object)
		return nil
	}
	var def crd.CRD
	delete(object.Object, "status")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &def); err != nil {
		return fault.BadInput("the CRD %s: %w", object.GetName(), err)
	}
	if def.Namespace = ""; inManifest {
		d.session.Record.Release.Claim(&def)
	}
	d.Plan.To.CRDs = append(slices.DeleteFunc(d.Plan.To.CRDs, func(other crd.CRD) bool { return other.Name == def.Name }), def)
	return nil
}

// pairCRDs reads the live CRDs, and settles which of them this run writes.
func (d *Draft) pairCRDs(ctx context.Context) error {
	id, shipped := d.session.Record.Release, d.Plan.To.CRDs
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.Plan.To.CRDNames(), d.installedCRDs))))
	d.Plan.To.CRDs = nil
	found, err := d.findCRDs(ctx, names)
	if err != nil {
		return err
	}
	for i, name := range names {
		live := found[i]
		var target *crd.CRD
		if at := slices.IndexFunc(shipped, func(def crd.CRD) bool { return def.Name == name }); at >= 0 {
			target = &shipped[at]
		}
		object := "CustomResourceDefinition/" + name
		switch {
		case live != nil && id.Foreign(live):
			d.leaveForeign(object, live, target)
			continue
		case live != nil && target == nil:
			d.Note(finding.Info(finding.LeftInPlace, object, object, object+" is not in the target. It stays, with its objects."))
			target = live.DeepCopy()
			target.ManagedFields = nil
			release.Annotate(target, release.PolicyAnnotation, release.PolicyKeep)
		}
		if live != nil {
			d.Plan.From.CRDs = append(d.Plan.From.CRDs, *live)
		}
		if target != nil {
			d.Plan.To.CRDs = append(d.Plan.To.CRDs, *target)
		}
	}
	return nil
}

// findCRDs gives nil for one that does not exist.
func (d *Draft) findCRDs(ctx context.Context, names []string) ([]*crd.CRD, error) {
	found := make([]*crd.CRD, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(crdsAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			if found[i], err = kube.For[crd.CRD](d.session.Cluster, kube.CRDs, "").Find(ctx, name); err != nil {
				return fmt.Errorf("reading the CRD %s: %w", name, err)
			}
			return nil
		})
	}
	return found, group.Wait()
}

func (d *Draft) leaveForeign(object string, live, target *crd.CRD) {
	owned := fmt.Sprintf("%s belongs to release %s", object, release.Owner(live))
	switch {
	case target != nil && release.Owner(target) != "":
		d.Note(finding.Block(finding.OwnedByAnotherRelease, object, object, owned+", and the target has it too.",
			"Turn this release's CRDs off in its values, or remove them from the other release first."))
	case target != nil && !equality.Semantic.DeepEqual(live.Spec.Versions, target.Spec.Versions):
		d.Note(finding.Warn(finding.OwnedByAnotherRelease, object, object, owned+". The target ships another copy, which Belay will not write.",
			"Check that the other release's version of the CRD suits the target."))
	default:
		d.Note(finding.Info(finding.LeftInPlace, object, object, owned+", and is left to it."))
	}
}

// reshaped returns the kinds whose versions or schemas change.
func (d *Draft) reshaped() []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, target := range d.Plan.To.CRDs {
		if !slices.ContainsFunc(d.Plan.From.CRDs, func(live crd.CRD) bool {
			return live.Name == target.Name && equality.Semantic.DeepEqual(live.Spec.Versions, target.Spec.Versions)
		}) {
			kinds = append(kinds, schema.GroupKind{Group: target.Spec.Group, Kind: target.Spec.Names.Kind})
		}
	}
	return kinds
}
