// Package crdcheck tells, before anything is written, what a CRD transition would do to the objects that exist.
// It runs the API server's own pruning, defaulting and validation, and so links CEL.
package crdcheck

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/kube"
)

const (
	// crdsAtOnce is low because each CRD holds a page of objects and its compiled schemas.
	crdsAtOnce   = 4
	changesShown = 5
)

// Options describes the plan that a check is part of.
type Options struct {
	// Rendered holds the new release's other objects, and Installed the old one's, each with its namespace.
	Rendered, Installed []*unstructured.Unstructured
	// ReadOnly leaves out the dry runs, which need the right to write.
	ReadOnly bool
	// Listen, if set, runs each list of all of a resource's objects, and is shown them.
	Listen func(resource schema.GroupVersionResource, list func(show func(*unstructured.Unstructured)) error) error
}

type checker struct {
	Options
	client     *kube.Client
	server     Server
	transition crd.Transition
	rendered   map[string]*unstructured.Unstructured
	admission  func() ([]admissionv1.RuleWithOperations, error)
}

// Check returns the findings of a transition. It writes nothing.
func Check(ctx context.Context, c *kube.Client, t crd.Transition, o Options) ([]finding.Finding, error) {
	routes, err := t.Routes()
	if err != nil {
		return nil, err
	}
	server, err := ServerOf(ctx, c)
	if err != nil {
		return nil, err
	}
	k := &checker{Options: o, client: c, server: server, transition: t, rendered: map[string]*unstructured.Unstructured{}}
	k.admission = sync.OnceValues(func() ([]admissionv1.RuleWithOperations, error) { return admissionRules(ctx, c) })
	for _, object := range o.Rendered {
		k.rendered[kube.RefOf(object).Identity()] = object
	}
	found := make([][]finding.Finding, len(routes))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(crdsAtOnce)
	for i, r := range routes {
		group.Go(func() (err error) {
			if found[i], err = k.check(groupCtx, r); err != nil {
				return fmt.Errorf("checking CRD %s: %w", r.To.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return finding.Merge(found...), nil
}

func (k *checker) check(ctx context.Context, r crd.Route) ([]finding.Finding, error) {
	if blocks := impossible(r); len(blocks) > 0 {
		return blocks, nil
	}
	found, err := k.checkService(ctx, r)
	if err != nil || !k.transition.Changes(r) {
		return found, err
	}
	refusals, err := k.checkWrites(ctx, r)
	if err != nil {
		return nil, err
	}
	found = slices.Concat(found, refusals, overview(r))
	inspections := []func(context.Context, crd.Route) ([]finding.Finding, error){k.checkBundled}
	if r.From != nil {
		inspections = append(inspections, k.checkObjects, k.checkWriters, k.checkRewrite)
	}
	for _, inspect := range inspections {
		more, err := inspect(ctx, r)
		if kube.WebhookDown(err) || apierrors.IsInternalError(err) || apierrors.IsStoreReadError(err) {
			return append(found, finding.Block(finding.ObjectsUnreadable, r.To.Name, crd.Ref(r.To),
				"Its objects cannot be listed, so nothing is known of what the change does to them: "+err.Error(),
				"Repair the conversion webhook, or add back to the CRD the version that objects are stored in.")), nil
		}
		// A schema that the API server refuses may not compile here either, and the refusal says why.
		if err != nil && (k.ReadOnly || len(refusals) == 0) {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

// impossible finds what rules out any write to the CRD.
func impossible(r crd.Route) []finding.Finding {
	switch {
	case r.From == nil:
		return nil
	case r.From.DeletionTimestamp != nil:
		return []finding.Finding{finding.Block(finding.CRDTerminating, r.To.Name, crd.Ref(r.To),
			"The CRD is being deleted, and its objects with it. Their finalizers may be all that holds it.",
			"Back up the objects that are left, let the deletion finish, and create the CRD and the objects again.")}
	case r.From.Spec.Scope != r.To.Spec.Scope || r.From.Spec.Names.Kind != r.To.Spec.Names.Kind:
		return []finding.Finding{finding.Block(finding.CRDImmutable, r.To.Name, crd.Ref(r.To),
			fmt.Sprintf("The CRD would go from %s %s to %s %s, which takes deleting it and all its objects.", r.From.Spec.Scope, r.From.Spec.Names.Kind, r.To.Spec.Scope, r.To.Spec.Names.Kind),
			"Migrate by hand, as the operator's release notes describe. Belay never deletes a CRD.")}
	default:
		return nil
	}
}

func (k *checker) checkWrites(ctx context.Context, r crd.Route) ([]finding.Finding, error) {
	if k.ReadOnly {
		return []finding.Finding{finding.Warn(finding.CRDDryRunSkipped, r.To.Name, crd.Ref(r.To),
			"The plan is read-only, so the API server was not asked whether it accepts this CRD.", "Plan again with the right to write.")}, nil
	}
	err := crd.Rehearse(ctx, k.client, k.transition, r)
	if err == nil || kube.Unreachable(err) || ctx.Err() != nil {
		return nil, err
	}
	return []finding.Finding{finding.Block(finding.CRDRefused, r.To.Name, crd.Ref(r.To),
		"The API server refuses the CRD: "+fmt.Sprintf("%.1000s", err),
		"Grant the missing right, or use a release that supports this version of Kubernetes.")}, nil
}

// overview says what will be done to the CRD, and whether it is Belay's to do.
func overview(r crd.Route) []finding.Finding {
	name, ref := r.To.Name, crd.Ref(r.To)
	if r.From == nil {
		return []finding.Finding{finding.Info(finding.CRDAdded, name, ref, "The CRD is new. A rollback leaves it in place.")}
	}
	changes := Changes(r.From, r.To)
	message := "The CRD changes, in no way that affects its objects."
	if len(changes) > 0 {
		var shown []string
		for _, change := range changes[:min(len(changes), changesShown)] {
			shown = append(shown, change.String())
		}
		if more := len(changes) - len(shown); more > 0 {
			shown = append(shown, fmt.Sprintf("and %d more", more))
		}
		message = "The CRD changes: " + strings.Join(shown, "; ") + "."
	}
	found := []finding.Finding{finding.Info(finding.CRDChanged, name, ref, message)}
	if r.Rewrites() {
		when := "once the new version is verified"
		if r.Interim() != crd.Storage(r.From) {
			when = "going to " + r.Interim() + " before the operator is replaced, because the new one could not convert " + crd.Storage(r.From)
		}
		found = append(found, finding.Info(finding.StorageMigration, name, ref, fmt.Sprintf("Every object will be stored again as %s, %s.", crd.Storage(r.To), when)))
	}
	if owners := r.From.OwnerReferences; len(owners) > 0 {
		found = append(found, finding.Block(finding.CRDOwned, name, ref,
			fmt.Sprintf("%s %s owns the CRD. Its controller may undo the change, and deleting it deletes the CRD.", owners[0].Kind, owners[0].Name),
			"Upgrade through that owner, or remove the CRD's ownerReferences."))
	}
	return found
}
