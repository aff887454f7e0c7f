package snapshot

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"belay/internal/finding"
	"belay/internal/kube"
)

const maxPathsShown = 8

// Report says what Restore did. Each custom resource of the backup that is not skipped is in one count.
type Report struct {
	// Untouched objects needed no write, which includes those that only users changed.
	Untouched int `json:"untouched"`
	Restored  int `json:"restored"`
	Recreated int `json:"recreated"`
	// Deleted objects stay deleted, or their names now belong to other objects.
	Deleted  int               `json:"deleted"`
	Refused  int               `json:"refused"`
	Findings []finding.Finding `json:"findings,omitempty"`
}

// wording gives each kind its message, and a fix if a person should look.
var wording = map[finding.Kind]struct{ message, fix string }{
	finding.ValuesRestored:   {message: "Values that the upgrade destroyed were put back from the backup."},
	finding.ValuesSuperseded: {message: "The operator has updated values of its own since the backup. They stay as they are."},
	finding.ObjectsReplaced:  {message: "Other objects have taken these names since the backup. They stay as they are."},
	finding.ObjectsRecreated: {message: "Deleted objects were made again from the backup, with new UIDs."},
	finding.ValuesUndecided: {
		"Values differ from the backup, and the cluster does not show whether a user or the upgrade changed them. The live values stay.",
		"Compare them with the backup, and put back those that nobody meant to change.",
	},
	finding.ObjectsDeleted: {
		"Objects have been deleted since the backup, and were not made again.",
		"If nobody meant to delete them, roll back again with BELAY_RECREATE=true.",
	},
	finding.OwnerGone: {
		"Re-created objects had an owner that no longer exists. The reference was left out, so that the garbage collector does not take them.",
		"Delete them if they were meant to go with their owner.",
	},
	finding.DependantsGone: {
		"Objects that re-created custom resources owned are gone, and the backup does not hold them.",
		"Check that the operator makes them again, and restore any data in them from your own backups.",
	},
	finding.DependantsUnchecked: {
		"Some resources could not be listed, so their objects may still name the old UIDs of re-created owners, and be collected as garbage.",
		"Check the owner references of those resources, and let Belay list and patch them.",
	},
	finding.RestoreRefused: {
		"The API server did not take the backup's values.",
		"Remove the cause, which the log gives for the first few objects, and roll back again.",
	},
}

// reporter gathers a Report, with one finding per kind and CRD. It is safe for concurrent use.
type reporter struct {
	mu       sync.Mutex
	report   Report
	findings map[string]*finding.Finding
}

func (r *reporter) count(counter *int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*counter++
}

// note returns how many examples the finding has had.
func (r *reporter) note(kind finding.Kind, crd, example string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := finding.ID(kind, crd)
	if r.findings[id] == nil {
		object, text := "", wording[kind]
		if crd != "" {
			object = "CustomResourceDefinition/" + crd
		}
		r.findings[id] = new(finding.Warn(kind, crd, object, text.message, text.fix))
		if text.fix == "" {
			r.findings[id] = new(finding.Info(kind, crd, object, text.message))
		}
	}
	r.findings[id].Touches(example)
	return r.findings[id].Count
}

func (r *reporter) notePaths(kind finding.Kind, crd string, object kube.Ref, paths []string) {
	if len(paths) == 0 {
		return
	}
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	if len(paths) > maxPathsShown {
		paths = append(paths[:maxPathsShown], "and more")
	}
	r.note(kind, crd, object.String()+": "+strings.Join(paths, ", "))
}

func (r *reporter) finish() Report {
	var findings []finding.Finding
	for f := range maps.Values(r.findings) {
		slices.Sort(f.Examples)
		findings = append(findings, *f)
	}
	r.report.Findings = finding.Merge(findings)
	return r.report
}
