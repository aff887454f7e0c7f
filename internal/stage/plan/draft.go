package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/helm"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/stage"
)

// Draft is a plan in the making.
type Draft struct {
	Plan *record.Plan

	session  *stage.Session
	history  release.History
	findings []finding.Finding
	// stored is the deployed revision as Helm wrote it, before any API that is gone was mapped.
	stored *release.Revision
	// installedCRDs names the CRDs in the installed manifest.
	installedCRDs []string
	// unrendered means that there is no target to check, and a finding says why.
	unrendered bool
}

// Begin reads the side that is installed.
func Begin(ctx context.Context, s *stage.Session) (*Draft, error) {
	d := &Draft{Plan: &record.Plan{}, session: s}
	ledger := s.Ledger()
	var err error
	if d.history, err = ledger.History(ctx); err != nil {
		return nil, err
	}
	for _, entry := range d.history {
		if entry.Number < s.Record.Installed.Revision {
			continue
		}
		revision, err := ledger.Load(ctx, entry.Number)
		if err != nil {
			return nil, err
		}
		if entry.Number == s.Record.Installed.Revision {
			err = d.setInstalled(ctx, revision)
		} else {
			var attempted []*unstructured.Unstructured
			attempted, _, err = d.served(ctx, revision.Manifest)
			d.Plan.Attempted = append(d.Plan.Attempted, slices.DeleteFunc(attempted, release.IsCRD)...)
		}
		if err != nil {
			return nil, fmt.Errorf("revision %d: %w", entry.Number, err)
		}
	}
	return d, nil
}

func (d *Draft) setInstalled(ctx context.Context, revision *release.Revision) error {
	objects, manifest, err := d.served(ctx, revision.Manifest)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if release.IsCRD(object) {
			d.installedCRDs = append(d.installedCRDs, object.GetName())
		}
	}
	d.stored, d.Plan.From = revision, record.Side{Revision: *revision, Objects: slices.DeleteFunc(objects, release.IsCRD)}
	d.Plan.From.Revision.Manifest = manifest
	d.Plan.From.Hooks, err = d.hooks(ctx, revision.Hooks)
	return err
}

// served reads a stored manifest as the cluster can serve it today: an object in a version that is gone moves to
// one that exists, and one whose kind is gone is dropped. It returns the manifest with the same changes.
func (d *Draft) served(ctx context.Context, manifest string) ([]*unstructured.Unstructured, string, error) {
	documents, err := release.Split(manifest)
	if err != nil {
		return nil, "", err
	}
	var objects []*unstructured.Unstructured
	var mapped strings.Builder
	changed := false
	for _, document := range documents {
		for _, object := range document.Objects {
			was := object.GetAPIVersion()
			resource, err := d.session.Cluster.Resolve(ctx, object.GroupVersionKind())
			if errors.Is(err, kube.ErrNotServed) {
				resource, err = d.session.Cluster.ResolveAnyVersion(ctx, object.GroupVersionKind())
			}
			if err != nil && !errors.Is(err, kube.ErrNotServed) {
				return nil, "", err
			}
			now := resource.GroupVersion().String()
			if err == nil {
				d.place(object, resource.Namespaced)
				object.SetAPIVersion(now)
				objects = append(objects, object)
			}
			if now != was {
				changed, document.Text = true, document.Remapped(was, now)
				name := kube.RefOf(object).String()
				d.Note(finding.Info(finding.APIRemapped, name, name,
					fmt.Sprintf("The release names %s as %s, which is no longer served. Belay reads it as %s.", name, was, cmp.Or(now, "gone"))))
			}
		}
		mapped.WriteString("---\n" + document.Text + "\n")
	}
	if changed {
		manifest = mapped.String()
	}
	return inInstallOrder(objects), manifest, nil
}

// locate gives each object of the target its namespace. Its kind may come with one of the target's own CRDs.
func (d *Draft) locate(ctx context.Context, objects []*unstructured.Unstructured, mustBeServed bool) error {
	for _, object := range objects {
		kind := object.GroupVersionKind()
		if at := slices.IndexFunc(d.Plan.To.CRDs, func(crd apiextensionsv1.CustomResourceDefinition) bool {
			return crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind &&
				slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == kind.Version })
		}); at >= 0 {
			d.place(object, d.Plan.To.CRDs[at].Spec.Scope == apiextensionsv1.NamespaceScoped)
			continue
		}
		resource, err := d.session.Cluster.Resolve(ctx, kind)
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			return err
		}
		d.place(object, resource.Namespaced || err != nil)
		if err != nil && mustBeServed {
			d.notServed(object)
		}
	}
	return nil
}

func (d *Draft) notServed(object *unstructured.Unstructured) {
	name := kube.RefOf(object).String()
	d.Note(finding.Block(finding.KindNotServed, name, name,
		fmt.Sprintf("The target has %s as %s, which this cluster does not serve.", name, object.GetAPIVersion()),
		"Install what provides that API, or turn the object off in the values."))
}

func (d *Draft) place(object *unstructured.Unstructured, namespaced bool) {
	if !namespaced {
		object.SetNamespace("")
	} else if object.GetNamespace() == "" {
		object.SetNamespace(d.session.Record.Release.Namespace)
	}
}

func (d *Draft) hooks(ctx context.Context, stored []release.StoredHook) ([]release.Hook, error) {
	var hooks []release.Hook
	for _, hook := range stored {
		objects, err := release.Parse(hook.Manifest)
		if err == nil {
			err = d.locate(ctx, objects, false)
		}
		if err != nil {
			return nil, fmt.Errorf("the hook %s: %w", hook.Path, err)
		}
		for _, object := range slices.DeleteFunc(objects, release.IsCRD) {
			// A retry must find the object again, so the run names it, and not the server.
			if run := d.session.Record.Name(); object.GetName() == "" {
				object.SetName(object.GetGenerateName() + run[len(run)-5:])
			}
			hooks = append(hooks, release.Hook{
				Name: hook.Name, Kind: hook.Kind, Object: object, Events: hook.Events, Weight: hook.Weight, DeletePolicies: hook.DeletePolicies,
			})
		}
	}
	return hooks, nil
}

// Note adds findings to those that Finish will judge.
func (d *Draft) Note(findings ...finding.Finding) { d.findings = append(d.findings, findings...) }

// inInstallOrder sorts by kind as Helm does. Of an object that is there twice, the later one counts.
func inInstallOrder(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	last := change.Index(objects)
	objects = slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return last[kube.RefOf(object).Identity()] != object })
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int {
		return helm.InstallRank(a.GetKind()) - helm.InstallRank(b.GetKind())
	})
	return objects
}
