package crd

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay/internal/finding"
)

// maxCauses bounds the findings of one tally, since free-form fields can give every object a path of its own.
const maxCauses = 200

// Tally groups what many objects have in common into one finding each. It is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	causes map[string]*finding.Finding
}

// Add counts an object, once, under each of its findings.
func (t *Tally) Add(object string, findings ...finding.Finding) {
	if len(findings) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.causes == nil {
		t.causes = map[string]*finding.Finding{}
	}
	counted := map[string]bool{}
	for _, f := range findings {
		if t.causes[f.ID] == nil && len(t.causes) >= maxCauses {
			_, name, _ := strings.Cut(f.Object, "/")
			f.ID, f.Message = finding.ID(f.Kind(), name+":more"), "More of the same kind, at too many paths to list. One of them: "+f.Message
		}
		if t.causes[f.ID] == nil {
			t.causes[f.ID] = &f
		}
		if !counted[f.ID] {
			counted[f.ID] = true
			t.causes[f.ID].Touches(object)
		}
	}
}

// Findings returns the groups, gravest first.
func (t *Tally) Findings() []finding.Finding {
	t.mu.Lock()
	defer t.mu.Unlock()
	var all []finding.Finding
	for _, cause := range t.causes {
		f := *cause
		f.Examples = slices.Sorted(slices.Values(f.Examples))
		all = append(all, f)
	}
	return finding.Merge(all)
}

// Lost is the finding for values that a schema or storage version would drop. Its ID is the same in every step,
// so that a loss which the user accepted in the plan is the one that happens.
func Lost(def *CRD, version, path string) finding.Finding {
	return finding.Block(finding.ValueLost, def.Name+":"+path, Ref(def),
		fmt.Sprintf("Version %s has no place for %s, so the values that these objects hold there would be lost.", version, path),
		"Move or remove the values, as the operator's release notes describe, or accept their loss.")
}

// StatusDropped is the finding for a status field that goes with the newer operator. Nobody could clear it for good while that runs.
func StatusDropped(def *CRD, path string) finding.Finding {
	return finding.Info(finding.StatusDropped, def.Name+":"+path, Ref(def), "Only the newer operator knows "+path+", so it is dropped from these objects.")
}

// refusedRewrite is the finding for objects that cannot be stored again.
func refusedRewrite(def *CRD, err error) finding.Finding {
	return finding.Block(finding.RewriteRefused, def.Name, Ref(def),
		"These objects cannot be migrated, because storing them again unchanged is refused: "+refusal(err)+".",
		"Correct or delete the objects, so that `kubectl patch --type merge -p '{}' --dry-run=server` passes on them.")
}

var refuser = regexp.MustCompile(`admission webhook "[^"]+" denied|ValidatingAdmissionPolicy '[^']+'|User "[^"]+" cannot \w+ resource "[^"]+"`)

// refusal says who refused a write to an object. The server's own message is left out, because it can quote values.
func refusal(err error) string {
	if who := refuser.FindString(err.Error()); who != "" {
		return who
	}
	var fields []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	return strings.TrimSpace(string(apierrors.ReasonForError(err)) + " " + strings.Join(slices.Compact(fields), ", "))
}

// summary names the first of some findings in an error.
func summary(findings []finding.Finding) string {
	first := findings[0]
	return fmt.Sprintf("%s (%d objects: %s; finding %s)", strings.TrimSuffix(first.Message, "."), first.Count, strings.Join(first.Examples, ", "), first.ID)
}
