package snapshot

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"belay/internal/kube"
)

// claim is one entry of an object's managedFields.
type claim struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

// claimsOf leaves out entries that it cannot read, which can only make a judgement more cautious.
func claimsOf(object *unstructured.Unstructured) []claim {
	var claims []claim
	for _, entry := range object.GetManagedFields() {
		fields := &fieldpath.Set{}
		if entry.FieldsV1 != nil && fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			claims = append(claims, claim{ManagedFieldsEntry: entry, fields: fields})
		}
	}
	return claims
}

func (c claim) sameWriter(other claim) bool {
	return c.Manager == other.Manager && c.Operation == other.Operation && c.Subresource == other.Subresource
}

// covers reports whether the claim includes the path or anything below it.
func (c claim) covers(path fieldpath.Path) bool {
	return c.fields.Has(path) || !below(c.fields, path).Empty()
}

func below(fields *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	for _, element := range path {
		fields = fields.WithPrefix(element)
	}
	return fields
}

// mending lists the values that are owned as a whole, keep someone's edit, and only had pruned fields put back.
type mending struct {
	paths   []fieldpath.Path
	editors []claim
}

// handBack gives the fields that Belay's writes took over to those who had them in the backup,
// so that their next server-side apply meets no conflict. A value that was only mended goes back to
// whoever edited it, or the next restore would take the edit for damage. It reports whether it changed the object.
func handBack(before, live *unstructured.Unstructured, mended mending) (bool, error) {
	claims, taken := claimsOf(live), &fieldpath.Set{}
	claims = slices.DeleteFunc(claims, func(c claim) bool {
		ours := c.Manager == kube.FieldManager && c.Operation == metav1.ManagedFieldsOperationUpdate && c.APIVersion == before.GetAPIVersion()
		if ours {
			taken = taken.Union(c.fields)
		}
		return ours
	})
	heirs := claimsOf(before)
	for i := range heirs {
		heirs[i].fields = heirs[i].fields.Difference(fieldpath.NewSet(mended.paths...))
	}
	returned := false
	for _, former := range append(heirs, mended.editors...) {
		share := former.fields.Intersection(taken)
		if former.APIVersion != before.GetAPIVersion() || share.Empty() {
			continue
		}
		returned = true
		switch i := slices.IndexFunc(claims, former.sameWriter); {
		case i >= 0 && claims[i].APIVersion == former.APIVersion:
			claims[i].fields = claims[i].fields.Union(share)
		case i < 0 || former.Operation == metav1.ManagedFieldsOperationUpdate:
			claims = append(claims, claim{ManagedFieldsEntry: former.ManagedFieldsEntry, fields: share})
		}
	}
	if !returned {
		return false, nil
	}
	entries := make([]metav1.ManagedFieldsEntry, len(claims))
	for i, c := range claims {
		text, err := c.fields.ToJSON()
		if err != nil {
			return false, err
		}
		entries[i] = c.ManagedFieldsEntry
		entries[i].FieldsV1 = metav1.NewFieldsV1(string(text))
	}
	live.SetManagedFields(entries)
	return true, nil
}
