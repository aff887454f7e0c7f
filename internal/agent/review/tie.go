package review

import (
	"fmt"
	"slices"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/agent/notes"
	"belay/internal/agent/usage"
)

// everyday words are in most objects and most notes, so that sharing one shows nothing unless it is written as code.
var everyday = strings.Fields(`add all allow also and annotation annotations any api apis app auto config configuration container containers controller
	custom data default defaults disable disabled each enable enabled env exists false field fields for from group helm host http https image in key
	kind kubernetes label labels limit limits metadata mode name namespace new node nodes none not now old only operator option options path pod pods
	policy port remove request requests resource resources secret secrets selector server service services set spec status support tag tags template
	the this tls true type update url use user users value values version when`)

// vocabulary holds a release's own names, folded.
type vocabulary struct {
	kinds map[string]string
	// product holds the words for the operator itself, which every note uses.
	product map[string]bool
}

func vocabularyOf(c *evidence.Case) vocabulary {
	v := vocabulary{kinds: map[string]string{}, product: map[string]bool{usage.Fold(c.Record.Release.Name): true, usage.Fold(c.Record.Target.Name): true}}
	for _, def := range slices.Concat(c.Plan.From.CRDs, c.Plan.To.CRDs) {
		names := def.Spec.Names
		v.kinds[usage.Fold(names.Kind)], v.kinds[names.Plural] = names.Kind, names.Kind
		for part := range strings.SplitSeq(def.Spec.Group, ".") {
			v.product[usage.Fold(part)] = true
		}
	}
	return v
}

// mentions is what a change names: the release's kinds, and all else.
type mentions struct {
	kinds []string
	names []notes.Name
}

func (v vocabulary) mentioned(change notes.Change) mentions {
	var m mentions
	for _, name := range change.Names() {
		head, rest, _ := strings.Cut(name.Text, ".")
		// A kind has a capital. In lower case the same word is a field or a value.
		if kind := v.kinds[usage.Fold(head)]; kind != "" && head != strings.ToLower(head) {
			m.kinds, name.Text = append(m.kinds, kind), rest
		}
		folded := usage.Fold(name.Text)
		common := name.Value == "" && slices.Contains(everyday, folded) && (!name.Literal || len(m.kinds) == 0 && change.Class != notes.Removal)
		if len(folded) > 2 && !v.product[folded] && !common {
			m.names = append(m.names, name)
		}
	}
	return m
}

// specific reports whether the change is about particular things, so that it is no concern where they are not used.
func (m mentions) specific(change notes.Change) bool {
	return len(change.APIVersions()) > 0 || slices.ContainsFunc(m.names, func(n notes.Name) bool { return n.Literal })
}

func termOf(name notes.Name) usage.Term { return usage.Term{Name: name.Text, Value: name.Value} }

// tie is one thing in the cluster that a change touches.
type tie struct {
	subject, object, text string
	count                 int
	examples              []string
}

func (m mentions) ties(change notes.Change, survey usage.Survey) []tie {
	var touched []usage.Use
	for _, name := range m.names {
		uses := survey.Uses(termOf(name))
		if at := slices.IndexFunc(uses, func(use usage.Use) bool { return m.touches(change, name, use) }); at >= 0 {
			touched = append(touched, uses[at])
		}
	}
	// The rarest use says most about whom the change touches.
	slices.SortStableFunc(touched, func(a, b usage.Use) int { return a.Count - b.Count })
	var ties []tie
	for _, use := range touched {
		if !slices.ContainsFunc(touched, func(other usage.Use) bool { return narrows(other, use) }) {
			ties = append(ties, tieOf(use))
		}
	}
	if change.Class == notes.Removal || change.Class == notes.Deprecation {
		ties = append(ties, versionTies(change, survey)...)
	}
	if len(ties) > 0 || m.specific(change) || slices.Contains([]notes.Class{notes.Default, notes.Requirement, notes.Action}, change.Class) {
		return distinct(ties)
	}
	for _, kind := range survey.Kinds {
		if kind.Count > 0 && slices.Contains(m.kinds, kind.Name) {
			ties = append(ties, tie{kind.Name, kind.Name, fmt.Sprintf("the kind %s is in use, with %d in all", kind.Name, kind.Count), kind.Count, kind.Examples})
		}
	}
	return ties
}

func (m mentions) touches(change notes.Change, name notes.Name, use usage.Use) bool {
	switch {
	case len(m.kinds) > 0 && use.Kind != usage.Values && !slices.Contains(m.kinds, use.Kind):
		return false
	case use.Unset:
		return name.Literal && name.Value == "" && (change.Class == notes.Default || change.Class == notes.Requirement)
	case change.Class == notes.Requirement && use.Value == "":
		return false
	}
	// People name their objects with all sorts of words.
	return name.Literal || use.Value == "" || !strings.HasSuffix(strings.ToLower(use.Path), "name") && !strings.HasPrefix(use.Path, "metadata.")
}

// narrows reports whether one use is a part of another, or one value of it.
func narrows(part, whole usage.Use) bool {
	inside := strings.HasPrefix(part.Path, whole.Path+".") || strings.HasPrefix(part.Path, whole.Path+"[") || part.Path == whole.Path && part.Value != ""
	return inside && part.Kind == whole.Kind && whole.Value == "" && !whole.Unset
}

func tieOf(use usage.Use) tie {
	t := tie{subject: use.Kind + ":" + use.Path, object: use.Kind, text: use.String(), count: use.Count, examples: use.Examples}
	if use.Value != "" || use.Unset {
		t.subject += "=" + use.Value
	}
	if use.Kind == usage.Values {
		t.object, t.count, t.examples = usage.Values+"."+use.Path, 0, nil
	}
	return t
}

func versionTies(change notes.Change, survey usage.Survey) []tie {
	var ties []tie
	for _, version := range change.APIVersions() {
		t := tie{subject: version}
		var kinds []string
		for _, kind := range survey.Kinds {
			if slices.Contains(kind.Leaving, version) {
				kinds, t.count = append(kinds, kind.Name), t.count+kind.Count
				t.examples = usage.Sample(t.examples, kind.Examples[0])
			}
		}
		if len(kinds) > 0 {
			t.object, t.text = kinds[0], fmt.Sprintf("%s is in use for %s (%d objects)", version, strings.Join(kinds, ", "), t.count)
			ties = append(ties, t)
		}
	}
	return ties
}

func distinct(ties []tie) []tie {
	seen := map[string]bool{}
	return slices.DeleteFunc(ties, func(t tie) bool {
		again := seen[t.subject]
		seen[t.subject] = true
		return again
	})
}
