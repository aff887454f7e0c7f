package change

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"belay/internal/kube"
	"belay/internal/release"
)

// Decision is what to do about one object, given how it is now.
type Decision struct {
	// Live is nil if the object is to be created.
	Live    *unstructured.Unstructured
	Desired *unstructured.Unstructured
	// Patch is nil if a live object needs no write.
	Patch     []byte
	PatchType types.PatchType
	// Kept and Overwritten are others' edits that the write keeps and undoes.
	Kept, Overwritten []Drift
	// Reverted are the fields that another manager holds at their old value.
	Reverted []Drift
}

// Writes reports whether anything is to be sent.
func (d Decision) Writes() bool { return d.Live == nil || d.Patch != nil }

// Decide is pure. Live is nil if there is no such object.
func (s *Set) Decide(pair Pair, live *unstructured.Unstructured) (Decision, error) {
	if live == nil {
		return s.creation(pair.Target)
	}
	base := closest(pair.Bases, live)
	if base != nil {
		base = base.DeepCopy()
		base.SetAPIVersion(pair.Target.GetAPIVersion())
	}
	m := merger{owners: ownershipOf(live, s.Release.FieldManager()), liveWins: s.returning, wholeInLists: !builtIn(live)}
	m.installed = !s.returning && s.Release.Manifests
	m.rolledBack = !s.returning && live.GetAnnotations()[ActionAnnotation] == rollbackAction
	d := Decision{Live: live, Desired: m.object(base, pair.Target, live)}
	d.Kept, d.Overwritten, d.Reverted = m.kept, m.overwritten, m.reverted
	// The server normalises some values, so a write that has landed can still seem to differ.
	if s.wrote(live) {
		return d, nil
	}
	if patch, _, err := threeWay(base, d.Desired, live); err != nil || string(patch) == "{}" {
		return d, err
	}

	s.mark(d.Desired)
	// The patch holds values read from the live object, so it is right only for that version of it.
	conditional := d.Desired.DeepCopy()
	conditional.SetResourceVersion(live.GetResourceVersion())
	var err error
	if s.ServerSide && !s.returning && applyRemovesAll(m.owners, base, d.Desired, live) {
		s.Release.Claim(conditional)
		d.PatchType = types.ApplyPatchType
		d.Patch, err = json.Marshal(conditional)
	} else {
		d.Patch, d.PatchType, err = threeWay(base, conditional, live)
	}
	return d, err
}

func (s *Set) creation(target *unstructured.Unstructured) (d Decision, err error) {
	d.Desired = target.DeepCopy()
	s.mark(d.Desired)
	if target.GetKind() == "Job" && builtIn(target) {
		dropGeneratedSelector(d.Desired)
	}
	if s.ServerSide {
		d.PatchType = types.ApplyPatchType
		d.Patch, err = json.Marshal(d.Desired)
	}
	return d, err
}

// dropGeneratedSelector lets a saved Job be made again: its selector names the UID that it had.
func dropGeneratedSelector(job *unstructured.Unstructured) {
	if manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector"); manual {
		return
	}
	unstructured.RemoveNestedField(job.Object, "spec", "selector")
	for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
		unstructured.RemoveNestedField(job.Object, "spec", "template", "metadata", "labels", label)
	}
}

// applyRemovesAll reports whether server-side apply would remove every field that the target drops.
// It would not remove one that another manager shares, such as the kubectl that installed the object.
func applyRemovesAll(owners ownership, base, desired, live *unstructured.Unstructured) bool {
	wanted, removesAll := Leaves(desired), true
	eachLeaf(nil, declared(base), live.Object, func(at fieldPath, _, liveValue any) {
		if _, stays := wanted[at.String()]; !stays && liveValue != nil && !owners.appliedAlone(at) {
			removesAll = false
		}
	})
	return removesAll
}

func threeWay(base, desired, live *unstructured.Unstructured) (patch []byte, kind types.PatchType, err error) {
	var documents [3][]byte
	for i, content := range []map[string]any{declared(base), desired.Object, declared(live)} {
		if content == nil {
			content = map[string]any{}
		}
		if documents[i], err = json.Marshal(content); err != nil {
			return nil, "", err
		}
	}
	typed, err := scheme.Scheme.New(desired.GroupVersionKind())
	if err != nil {
		patch, err = jsonmergepatch.CreateThreeWayJSONMergePatch(documents[0], documents[1], documents[2])
		return patch, types.MergePatchType, err
	}
	meta, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err == nil {
		patch, err = strategicpatch.CreateThreeWayMergePatch(documents[0], documents[1], documents[2], meta, true)
	}
	if err != nil {
		return nil, "", fmt.Errorf("working out the patch: %w", err)
	}
	return patch, types.StrategicMergePatchType, nil
}

func (s *Set) action() string {
	if s.returning {
		return rollbackAction
	}
	return "upgrade"
}

func (s *Set) mark(object *unstructured.Unstructured) {
	release.Annotate(object, kube.RunAnnotation, s.Run)
	release.Annotate(object, ActionAnnotation, s.action())
}

func (s *Set) wrote(live *unstructured.Unstructured) bool {
	annotations := live.GetAnnotations()
	return annotations[kube.RunAnnotation] == s.Run && annotations[ActionAnnotation] == s.action()
}

func builtIn(object *unstructured.Unstructured) bool {
	group := object.GroupVersionKind().Group
	return scheme.Scheme.IsGroupRegistered(group) || slices.Contains([]string{kube.APIServices.Group, kube.CRDs.Group}, group)
}
