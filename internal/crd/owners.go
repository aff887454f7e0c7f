package crd

import (
	"bytes"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"belay/internal/kube"
)

// helmManager is the manager under which Helm's CLI writes, and Belay on its behalf.
const helmManager = "helm"

var (
	bundlePath = fieldpath.MakePathOrDie("spec", "conversion", "webhook", "clientConfig", "caBundle")
	groupPath  = fieldpath.MakePathOrDie("spec", "group")
)

// owners holds the fields of a CRD by manager.
type owners map[string]*fieldpath.Set

func ownersOf(def *CRD) owners {
	all := owners{}
	for _, entry := range def.ManagedFields {
		fields := fieldsOf(entry)
		if known := all[entry.Manager]; known != nil {
			fields = fields.Union(known)
		}
		all[entry.Manager] = fields
	}
	return all
}

// injected reports whether the field was set by someone who did not install the CRD.
// The group never changes, so whoever installed it still owns that.
func (o owners) injected(path fieldpath.Path) bool {
	for manager, fields := range o {
		if manager != kube.FieldManager && manager != helmManager && fields.Has(path) && !fields.Has(groupPath) {
			return true
		}
	}
	return false
}

// heldOnlyBy reports whether the field is owned by the release's manager or by Belay, and by nobody else.
func (o owners) heldOnlyBy(release string, path fieldpath.Path) bool {
	held := false
	for manager, fields := range o {
		if fields.Has(path) {
			if manager != release && manager != kube.FieldManager {
				return false
			}
			held = true
		}
	}
	return held
}

// cededTo returns managedFields in which the release's server-side apply owns what Belay wrote on its behalf,
// so that its next apply meets no conflict. It returns nil if there is nothing to cede.
func cededTo(release string, live, goal *CRD) []metav1.ManagedFieldsEntry {
	entries := slices.Clone(live.ManagedFields)
	at := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == kube.FieldManager && e.Operation == metav1.ManagedFieldsOperationUpdate && e.Subresource == ""
	})
	if at < 0 {
		return nil
	}
	// An apply removes what it owns and does not name, so it gets only what the release ships.
	shipsBundle := bytes.Equal(bundleOf(live), bundleOf(goal)) && !ownersOf(goal).injected(bundlePath)
	written, ceded := fieldsOf(entries[at]), &fieldpath.Set{}
	for path := range written.All() {
		switch {
		case path.Equals(bundlePath) && !shipsBundle:
		case *path[0].FieldName == "spec", len(path) == 3 && path[2].FieldName != nil && !isBelays(*path[2].FieldName):
			ceded.Insert(path)
		}
	}
	if ceded.Empty() {
		return nil
	}
	applied := withFields(entries[at], ceded)
	applied.Manager, applied.Operation = release, metav1.ManagedFieldsOperationApply
	entries[at] = withFields(entries[at], written.Difference(ceded))
	return mergeEntries(append(entries, applied))
}

// relabelled returns managedFields whose entries for stale versions name the given one instead, or nil if none is stale.
// Server-side apply fails on an object for as long as one entry names a version that the CRD does not have.
func relabelled(entries []metav1.ManagedFieldsEntry, apiVersion string, stale func(version string) bool) []metav1.ManagedFieldsEntry {
	var moved []metav1.ManagedFieldsEntry
	for i, entry := range entries {
		if _, version, _ := strings.Cut(entry.APIVersion, "/"); entry.APIVersion != apiVersion && stale(version) {
			if moved == nil {
				moved = slices.Clone(entries)
			}
			moved[i].APIVersion = apiVersion
		}
	}
	return mergeEntries(moved)
}

// mergeEntries unites entries that the API server takes for the same manager, of which it would keep only the last.
func mergeEntries(entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	var merged []metav1.ManagedFieldsEntry
	for _, entry := range entries {
		at := slices.IndexFunc(merged, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource && e.APIVersion == entry.APIVersion
		})
		if at < 0 {
			merged = append(merged, entry)
		} else {
			merged[at] = withFields(merged[at], fieldsOf(merged[at]).Union(fieldsOf(entry)))
		}
	}
	return merged
}

// fieldsOf and withFields ignore errors: the API server stores only sets that parse, and a parsed set always encodes.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(entry.FieldsV1.GetRawReader())
	}
	return fields
}

func withFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	raw, _ := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return entry
}
