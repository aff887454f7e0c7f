package evidence

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/agent/usage"
	"belay/internal/crd"
	"belay/internal/crdcheck"
	"belay/internal/kube"
	"belay/internal/record"
	"belay/internal/source"
)

// Pages are the long texts that a model may read.
type Pages struct{ Notes, CRDChanges, ManifestChanges string }

func notesPage(notes []source.Note) string {
	var text strings.Builder
	for _, note := range notes {
		fmt.Fprintf(&text, "=== %s %s ===\n%s\n%s\n", note.Title, note.Version, note.Text, note.Missing)
	}
	return text.String()
}

func crdChanges(plan *record.Plan) string {
	var lines []string
	for i := range plan.To.CRDs {
		var before *crd.CRD
		after := &plan.To.CRDs[i]
		if at := slices.IndexFunc(plan.From.CRDs, func(def crd.CRD) bool { return def.Name == after.Name }); at >= 0 {
			before = &plan.From.CRDs[at]
		}
		for _, change := range crdcheck.Changes(before, after) {
			lines = append(lines, after.Spec.Names.Kind+" "+change.String())
		}
	}
	return strings.Join(lines, "\n")
}

// manifestChanges lists the facts that only one side has.
func manifestChanges(c *Case) string {
	before, after := facts(c.Plan.From.Objects, c.InstalledDefaults), facts(c.Plan.To.Objects, c.TargetDefaults)
	var lines []string
	for _, fact := range slices.Sorted(maps.Keys(before)) {
		if !after[fact] {
			lines = append(lines, "- "+fact)
		}
	}
	for _, fact := range slices.Sorted(maps.Keys(after)) {
		if !before[fact] {
			lines = append(lines, "+ "+fact)
		}
	}
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(a[2:], b[2:]) })
	return strings.Join(lines, "\n")
}

// facts gives each scalar a line. Where secrets and free text are kept, it gives the key alone.
func facts(objects []*unstructured.Unstructured, defaults map[string]any) map[string]bool {
	const longestValue = 200
	all := map[string]bool{}
	add := func(owner string, content map[string]any, withValues bool) {
		usage.Walk("", "", content, func(path, _ string, value any) {
			switch value.(type) {
			case map[string]any, []any:
				return
			}
			text := fmt.Sprint(value)
			if !withValues || strings.HasSuffix(path, "env[*].value") || len(text) > longestValue || strings.Contains(text, "\n") {
				all[owner+" "+path] = true
			} else {
				all[owner+" "+path+": "+text] = true
			}
		})
	}
	for _, object := range objects {
		add(kube.RefOf(object).String(), object.Object, object.GetKind() != "Secret" && object.GetKind() != "ConfigMap")
	}
	add("the chart's value", defaults, false)
	return all
}
