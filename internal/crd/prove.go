package crd

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/crd/shape"
	"belay/internal/finding"
	"belay/internal/kube"
)

var errLossy = errors.New("its objects cannot be rewritten safely")

// prove checks that every object, as each version that it may be stored in shows it, survives the storage version.
func (s *session) prove(ctx context.Context, name string) error {
	var losses *Tally
	err := s.client.Settle(ctx, func(ctx context.Context) error {
		live, err := s.observe(ctx, name)
		if err != nil {
			return err
		}
		losses = &Tally{}
		for _, version := range Served(live) {
			switch {
			case version == Storage(live):
			case Webhook(live) == nil:
				err = s.provePruning(ctx, live, version, losses)
			case slices.Contains(live.Status.StoredVersions, version):
				err = s.proveRoundTrip(ctx, live, version, losses)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("proving its conversion: %w", err)
	}
	if unaccepted := slices.DeleteFunc(losses.Findings(), s.accepts); len(unaccepted) > 0 {
		s.find(unaccepted...)
		return fmt.Errorf("%w: %s", errLossy, summary(unaccepted))
	}
	return nil
}

// provePruning is the proof without a webhook, where converting is pruning by the other version's schema.
func (s *session) provePruning(ctx context.Context, live *CRD, version string, losses *Tally) error {
	pruned, err := pruningBetween(SchemaOf(live, version), SchemaOf(live, Storage(live)))
	if pruned == nil || err != nil {
		return err
	}
	return s.scan(ctx, live, version, func(object *unstructured.Unstructured) error {
		var found []finding.Finding
		for _, loss := range pruned(object) {
			if !s.Returning || !loss.InStatus() {
				found = append(found, Lost(live, Storage(live), loss.Path))
			}
		}
		losses.Add(ObjectRef(live, object), found...)
		return nil
	})
}

// pruningBetween returns a function that gives the telling values which the second schema drops, or nil if it can drop none.
func pruningBetween(from, to *shape.Schema) (func(*unstructured.Unstructured) []shape.Difference, error) {
	if shape.Covers(to, from) {
		return nil, nil
	}
	source, sourceErr := shape.StructureOf(from)
	destination, destinationErr := shape.StructureOf(to)
	return func(object *unstructured.Unstructured) []shape.Difference {
		return slices.DeleteFunc(shape.Pruned(object.Object, source, destination), func(d shape.Difference) bool { return d.Blank })
	}, errors.Join(sourceErr, destinationErr)
}

// proveRoundTrip uses dry runs: the API server converts the object to the storage version and back to answer one.
func (s *session) proveRoundTrip(ctx context.Context, live *CRD, version string, losses *Tally) error {
	structure, err := shape.StructureOf(SchemaOf(live, version))
	if err != nil {
		return err
	}
	return s.dryRunAll(ctx, live, version, func(before, after *unstructured.Unstructured, refusal error) {
		if refusal != nil {
			losses.Add(ObjectRef(live, before), refusedRewrite(live, refusal))
			return
		}
		losses.Add(ObjectRef(live, before), mangled(live, structure, before, after)...)
	})
}

// Mangled returns a finding for each value that a round trip through the conversion webhook has dropped or changed.
func Mangled(def *CRD, before, after *unstructured.Unstructured) ([]finding.Finding, error) {
	version := before.GroupVersionKind().Version
	if Version(def, version) == nil {
		return mangled(def, nil, before, after), nil
	}
	structure, err := shape.StructureOf(SchemaOf(def, version))
	return mangled(def, structure, before, after), err
}

func mangled(def *CRD, structure *shape.Structure, before, after *unstructured.Unstructured) []finding.Finding {
	var found []finding.Finding
	for _, d := range shape.Compare(before.Object, after.Object, structure, structure) {
		if !respelled(d) {
			found = append(found, finding.Block(finding.ConversionLossy, def.Name+":"+d.Path, Ref(def),
				fmt.Sprintf("The conversion webhook does not give %s back unchanged after converting %s to another version and back.", d.Path, before.GroupVersionKind().Version),
				"Move or remove the values, as the operator's release notes describe, or accept their loss."))
		}
	}
	return found
}

// dryRunAll sends the rewrite of every object as a dry run, and gives judge the answer or the refusal.
func (s *session) dryRunAll(ctx context.Context, live *CRD, version string, judge func(before, after *unstructured.Unstructured, refusal error)) error {
	write := kube.Write{DryRun: true, Subresource: rewriteSubresource(live, version)}
	dryRun := func(before *unstructured.Unstructured) error {
		api, name := kube.For[unstructured.Unstructured](s.client, ResourceOf(live, version), before.GetNamespace()), before.GetName()
		for {
			after, err := api.Patch(ctx, name, types.MergePatchType, metadataPatch(before.GetResourceVersion(), nil), write)
			if err == nil || refused(err) {
				judge(before, after, err)
				return nil
			}
			if apierrors.IsConflict(err) {
				before, err = api.Get(ctx, name)
			}
			if gone(err, name) {
				return nil
			}
			if err != nil {
				return err
			}
		}
	}
	return s.scans.do(ctx, func() error {
		return scanWith(ctx, s.client, live, version, s.Concurrency, func(object *unstructured.Unstructured) error {
			return s.requests.do(ctx, func() error { return dryRun(object) })
		})
	})
}

// respelled reports whether a difference is one that decoding into Go types and encoding again makes, with no loss of meaning.
func respelled(d shape.Difference) bool {
	if d.Added || d.Before == nil {
		return true
	}
	if d.Dropped {
		value := reflect.ValueOf(d.Before)
		return value.IsZero() || (value.Kind() == reflect.Map || value.Kind() == reflect.Slice) && value.Len() == 0
	}
	before, after := fmt.Sprint(d.Before), fmt.Sprint(d.After)
	return equalAs(before, after, time.ParseDuration, func(a, b time.Duration) bool { return a == b }) ||
		equalAs(before, after, resource.ParseQuantity, resource.Quantity.Equal) ||
		equalAs(before, after, func(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) }, time.Time.Equal)
}

func equalAs[T any](a, b string, parse func(string) (T, error), equal func(T, T) bool) bool {
	first, firstErr := parse(a)
	second, secondErr := parse(b)
	return firstErr == nil && secondErr == nil && equal(first, second)
}
