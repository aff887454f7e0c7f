package snapshot

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// verdict says who made a value differ from the backup.
type verdict int

const (
	byUser verdict = iota
	// byUpgrade covers the new schema, a conversion and the new operator.
	byUpgrade
	// superseded is a value that the operator maintains, and has updated.
	superseded
	undecided
)

type role int

const (
	roleUser role = iota
	roleOperator
	// roleUnclear wrote the status at some time, but not since the backup.
	roleUnclear
)

// writer is a live claim, compared with the backup.
type writer struct {
	claim
	role role
	// wrote is certain. The times have whole seconds, so a claim that is as young as the backup only mayHaveWritten.
	wrote, mayHaveWritten bool
	// late means that its last write may have come after the upgrade had ended. Which values that write set is not recorded.
	late   bool
	gained *fieldpath.Set
}

// evidence is what an object shows of the writes to it since the backup.
type evidence struct {
	apiVersion string
	// specWrites counts the writes that changed anything but metadata and a status subresource.
	specWrites int64
	former     []claim
	writers    []writer
}

var (
	specPath      = fieldpath.MakePathOrDie("spec")
	statusField   = fieldpath.FieldNameElement("status")
	metadataField = fieldpath.FieldNameElement("metadata")
)

func inStatus(path fieldpath.Path) bool { return path[0].Equals(statusField) }

func inSpec(path fieldpath.Path) bool { return !inStatus(path) && !path[0].Equals(metadataField) }

func gather(before, live *unstructured.Unstructured, takenAt, ended time.Time) evidence {
	e := evidence{apiVersion: before.GetAPIVersion(), specWrites: live.GetGeneration() - before.GetGeneration(), former: claimsOf(before)}
	if live.GetDeletionTimestamp() != nil && before.GetDeletionTimestamp() == nil {
		e.specWrites--
	}
	for _, c := range claimsOf(live) {
		w := writer{claim: c, wrote: true, gained: c.fields}
		for _, former := range e.former {
			if former.sameWriter(c) && former.APIVersion == c.APIVersion {
				w.gained = c.fields.Difference(former.fields)
			}
			// A storage migration may have relabelled the entry's version, so that is not compared.
			if former.sameWriter(c) && former.Time.Equal(c.Time) {
				w.wrote = former.APIVersion == c.APIVersion && !w.gained.Empty()
			}
		}
		w.mayHaveWritten = w.wrote || c.Time == nil || !c.Time.Time.Before(takenAt.Truncate(time.Second))
		w.late = !ended.IsZero() && (c.Time == nil || !c.Time.Time.Before(ended.Truncate(time.Second)))
		e.writers = append(e.writers, w)
	}
	for i, w := range e.writers {
		e.writers[i].role = e.roleOf(w.Manager)
	}
	return e
}

// roleOf takes whoever keeps the status for the operator. The object's author is never taken for it:
// when an operator changes an object of its own making, it may be passing on a user's edit.
func (e evidence) roleOf(manager string) role {
	authored := slices.ContainsFunc(e.former, func(c claim) bool {
		return c.Manager == manager && (c.fields.Has(specPath) || c.Operation == metav1.ManagedFieldsOperationApply && c.covers(specPath))
	})
	keepsStatus := func(w writer) bool { return w.Manager == manager && w.Subresource == "status" }
	switch {
	case authored || strings.HasPrefix(manager, "kubectl"):
		return roleUser
	case e.anyWriter(func(w writer) bool { return keepsStatus(w) && w.wrote }):
		return roleOperator
	case e.anyWriter(keepsStatus):
		return roleUnclear
	}
	return roleUser
}

// changed judges a value that is not what it was. Whoever changes a value through the API becomes its owner.
func (e evidence) changed(path fieldpath.Path) verdict {
	owners := e.owners(path)
	mayHaveWritten := func(w writer) bool { return w.mayHaveWritten }
	switch {
	case inSpec(path) && e.specWrites == 0:
		return byUpgrade
	case len(owners) > 0 && !slices.ContainsFunc(owners, mayHaveWritten):
		return byUpgrade
	case inStatus(path):
		return superseded
	}
	// A write through another version is recorded under that version's paths, which need not be this one's.
	suspects := filter(owners, func(w writer) bool { return w.wrote })
	if len(suspects) == 0 {
		suspects = filter(e.writers, e.wroteOtherVersion)
	}
	switch {
	case slices.ContainsFunc(suspects, func(w writer) bool { return w.role == roleUser }):
		return byUser
	case len(suspects) == 0 || slices.ContainsFunc(suspects, func(w writer) bool { return w.role == roleUnclear }):
		return undecided
	case slices.ContainsFunc(e.former, func(c claim) bool { return c.Manager == suspects[0].Manager && c.covers(path) }):
		return superseded
	case slices.ContainsFunc(suspects, func(w writer) bool { return w.late }):
		return undecided
	}
	return byUpgrade
}

// lost judges a value that is gone. A removal through the API ends the value's ownership, and records nobody's name.
func (e evidence) lost(path fieldpath.Path, pruned bool) verdict {
	applied := e.anyWriter(func(w writer) bool {
		return w.role == roleUser && w.wrote && w.Operation == metav1.ManagedFieldsOperationApply &&
			slices.ContainsFunc(e.former, func(c claim) bool { return c.sameWriter(w.claim) && c.covers(path) })
	})
	switch {
	case pruned, e.stillOwned(path), inSpec(path) && e.specWrites == 0:
		return byUpgrade
	case inStatus(path) && slices.ContainsFunc(path, func(step fieldpath.PathElement) bool { return step.FieldName == nil }):
		// Conditions and the like come and go, and an old one can set the operator to work again.
		return superseded
	case inStatus(path) && e.statusWritten(path):
		// Operators clear fields on purpose, and leave out those that have become zero.
		return superseded
	case inStatus(path):
		return byUpgrade
	case applied:
		return byUser
	case inSpec(path) && e.specWrites == 1:
		return e.onlySpecWrite()
	}
	return undecided
}

// statusWritten reports whether a write to the status can have removed a value. One that only removes leaves no time, but ends the ownership.
func (e evidence) statusWritten(path fieldpath.Path) bool {
	released := slices.ContainsFunc(e.former, func(c claim) bool { return c.covers(path) }) &&
		!e.anyWriter(func(w writer) bool { return w.covers(path) })
	return released || e.anyWriter(func(w writer) bool { return w.wrote && w.covers(path[:1]) })
}

// onlySpecWrite names the author of the single write, if that write also set a value.
func (e evidence) onlySpecWrite() verdict {
	for _, w := range e.writers {
		if w.Operation != metav1.ManagedFieldsOperationUpdate || !w.wrote || below(w.gained, specPath).Empty() {
			continue
		}
		if w.role == roleOperator && !w.late {
			return byUpgrade
		}
		if w.role == roleUser {
			return byUser
		}
	}
	return undecided
}

// unasked reports whether a value that the backup lacks came from the upgrade's defaults or conversion, and from no writer.
func (e evidence) unasked(path fieldpath.Path, isDefault bool) bool {
	if !inSpec(path) || len(e.owners(path)) > 0 {
		return false
	}
	return e.specWrites == 0 || isDefault && len(e.writers) > 0 && !e.anyWriter(e.wroteOtherVersion)
}

func (e evidence) wroteOtherVersion(w writer) bool {
	return w.wrote && w.APIVersion != e.apiVersion && w.Subresource != "status"
}

// stillOwned reports whether a value, and all that was in it, has owners as before.
func (e evidence) stillOwned(path fieldpath.Path) bool {
	owners, released := e.owners(path), &fieldpath.Set{}
	for _, c := range e.former {
		if c.APIVersion == e.apiVersion {
			released = released.Union(below(c.fields, path))
		}
	}
	for _, w := range owners {
		released = released.Difference(below(w.fields, path))
	}
	return len(owners) > 0 && released.Empty()
}

// parts returns the steps by which the backup's claims divide the value at a path. It has none if it is owned as a whole.
func (e evidence) parts(path fieldpath.Path) []fieldpath.PathElement {
	var parts []fieldpath.PathElement
	for _, c := range e.former {
		if c.APIVersion == e.apiVersion {
			inside := below(c.fields, path)
			parts = slices.AppendSeq(slices.AppendSeq(parts, inside.Members.All()), inside.Children.All())
		}
	}
	return parts
}

// atomic reports whether a map is owned as a whole, both then and now.
func (e evidence) atomic(path fieldpath.Path) bool {
	owners := e.owners(path)
	return len(owners) > 0 && len(e.parts(path)) == 0 &&
		!slices.ContainsFunc(owners, func(w writer) bool { return !below(w.fields, path).Empty() }) &&
		slices.ContainsFunc(e.former, func(c claim) bool { return c.APIVersion == e.apiVersion && c.fields.Has(path) })
}

func (e evidence) owners(path fieldpath.Path) []writer {
	return filter(e.writers, func(w writer) bool { return w.APIVersion == e.apiVersion && w.covers(path) })
}

func (e evidence) anyWriter(matches func(writer) bool) bool {
	return slices.ContainsFunc(e.writers, matches)
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
