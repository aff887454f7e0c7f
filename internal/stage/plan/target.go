package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/chartcheck"
	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/helm"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/workload"
)

func (d *Draft) fromChart(ctx context.Context, pin *record.Pin) error {
	s, id := d.session, d.session.Record.Release
	chart, err := helm.Load(pin.Target)
	if err != nil {
		return err
	}
	defaults, err := chart.Defaults()
	if err != nil {
		return err
	}
	cluster, err := helm.Discover(ctx, s.Cluster)
	if err != nil {
		return err
	}
	values := release.Overlay(defaults, d.stored.Values, s.Profile.Values)
	d.Plan.To.Revision.Values = values
	rendered, err := cluster.Render(chart, helm.Request{Release: id, Number: s.Record.Target.Revision, Values: values})
	if err == nil {
		err = d.setTarget(ctx, &rendered.Revision, rendered.CRDs)
	}
	if errors.Is(err, fault.ErrBadInput) {
		d.unrendered = true
		d.Note(finding.Block(finding.ValuesRefused, "", id.String(), fmt.Sprintf("The target cannot be used with this release's values: %v", err),
			"Correct the values in the profile. Setting a key to null removes it."))
		return nil
	}
	if err != nil {
		return err
	}
	check := chartcheck.Check{Cluster: cluster, Release: id, Target: chart, Installed: d.stored, Plan: d.Plan, ProfileValues: s.Profile.Values}
	findings, err := check.Run()
	d.Note(findings...)
	return err
}

func (d *Draft) fromManifests(ctx context.Context, pin *record.Pin) error {
	r := d.session.Record
	target, err := release.OfManifests(r.Release, r.Target.Version, string(pin.Target))
	if err == nil {
		err = d.setTarget(ctx, target, "")
	}
	if err != nil || d.stored != nil {
		return err
	}
	manifest := string(pin.Installed)
	if manifest == "" {
		if manifest, err = d.inferInstalled(ctx); err != nil {
			return err
		}
		d.Note(finding.Warn(finding.InventoryUnknown, "", r.Release.String(),
			"Belay does not know all that the installed version consists of, so objects that the target no longer has will stay.",
			"Use {version} in the manifests' address so that the installed version can be fetched, or remove such objects afterwards."))
	}
	installed, err := release.OfManifests(r.Release, r.Installed.Version, manifest)
	if err == nil {
		err = d.setInstalled(ctx, installed)
	}
	d.Plan.To.Revision.ApplyMethod = release.ServerSideApply
	return err
}

// inferInstalled makes a manifest of the target's objects that exist: as kubectl last applied them, or else as they are.
func (d *Draft) inferInstalled(ctx context.Context) (string, error) {
	manifest := ""
	for _, target := range d.Plan.To.Objects {
		live, err := d.session.Cluster.Find(ctx, kube.RefOf(target))
		if err != nil {
			return "", err
		}
		if live == nil {
			continue
		}
		document := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
		if len(document) == 0 {
			if document, err = json.Marshal(change.AsLive(target, live)); err != nil {
				return "", err
			}
		}
		manifest += "---\n" + string(document) + "\n"
	}
	return manifest, nil
}

// setTarget takes a rendered revision, and the YAML of the CRDs that lie outside its manifest.
func (d *Draft) setTarget(ctx context.Context, revision *release.Revision, looseCRDs string) error {
	objects, err := release.Parse(revision.Manifest)
	if err != nil {
		return fault.BadInput("%w", err)
	}
	for _, hook := range revision.Hooks {
		looseCRDs += "\n---\n" + hook.Manifest
	}
	loose, err := release.Parse(looseCRDs)
	if err != nil {
		return fault.BadInput("%w", err)
	}
	for _, object := range slices.Concat(loose, objects) {
		if release.IsCRD(object) {
			if err := d.addCRD(object, slices.Contains(objects, object)); err != nil {
				return err
			}
		}
	}
	objects = slices.DeleteFunc(objects, release.IsCRD)
	if at := slices.IndexFunc(objects, func(object *unstructured.Unstructured) bool { return object.GetName() == "" }); at >= 0 {
		return fault.BadInput("a %s has no metadata.name, which only a hook may lack", objects[at].GetKind())
	}
	if err := d.locate(ctx, objects, true); err != nil {
		return err
	}
	workload.Tune(objects, d.session.Profile.RollingUpdate)
	d.Plan.To.Objects = inInstallOrder(objects)
	d.SetRevision(*revision)
	d.Plan.To.Hooks, err = d.hooks(ctx, revision.Hooks)
	return err
}

// SetRevision sets the revision to store, which inherits what belongs to the release as a whole.
func (d *Draft) SetRevision(revision release.Revision) {
	r := d.session.Record
	d.Plan.To.Revision = revision.Following(&d.Plan.From.Revision, r.Target.Revision, r.Undoes != "")
}
