package crd

import (
	"maps"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	managedByLabel   = "app.kubernetes.io/managed-by"
	policyAnnotation = "helm.sh/resource-policy"
	// lastApplied holds a whole CRD, which can be past the size limit of annotations.
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// marking says how far a write brings labels and annotations to the goal's. Those that others set always stay.
type marking int

const (
	leaveMarks marking = iota
	addMarks
	// replaceMarks also removes what only the other release shipped, except the marks of Helm's ownership.
	replaceMarks
	// restoreMarks undoes an adoption by Helm too.
	restoreMarks
)

func (m marking) apply(next, goal *CRD, release string) {
	if m == leaveMarks {
		return
	}
	live, shipped := ownersOf(next), ownersOf(goal)
	mark := func(field string, have, want map[string]string) map[string]string {
		marks := map[string]string{}
		maps.Copy(marks, have)
		ours := func(key string) bool {
			return live.heldOnlyBy(release, fieldpath.MakePathOrDie("metadata", field, key))
		}
		for key, value := range want {
			// A goal that was once live carries others' marks, whose present value is the better one.
			stale := shipped.injected(fieldpath.MakePathOrDie("metadata", field, key)) && !ours(key)
			if !stale && key != lastApplied && (!isBelays(key) || key == policyAnnotation) {
				marks[key] = value
			}
		}
		maps.DeleteFunc(marks, func(key, _ string) bool {
			_, wanted := want[key]
			return !wanted && m.removes(key) && ours(key)
		})
		return marks
	}
	next.Labels = mark("labels", next.Labels, goal.Labels)
	next.Annotations = mark("annotations", next.Annotations, goal.Annotations)
}

func (m marking) removes(key string) bool {
	ownership := key == managedByLabel || strings.HasPrefix(key, "meta.helm.sh/")
	return !isBelays(key) && (m == restoreMarks || m == replaceMarks && !ownership)
}

// isBelays reports whether Belay sets the annotation on its own account, so that it outlasts any release.
func isBelays(key string) bool { return strings.HasPrefix(key, "belay/") || key == policyAnnotation }
