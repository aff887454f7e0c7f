package notes

import (
	"regexp"
	"slices"

	"belay/internal/source"
)

// Class says what kind of change a sentence announces.
type Class string

// The classes of change.
const (
	Removal     Class = "removal"
	Rename      Class = "rename"
	Requirement Class = "new requirement"
	Default     Class = "changed default"
	Action      Class = "required action"
	Breaking    Class = "breaking change"
	Deprecation Class = "deprecation"
)

// Change is one sentence that may matter to an upgrade. Its text is untrusted.
type Change struct {
	Class Class
	Text  string
	// Note is the index of the note, and Line is where the sentence's paragraph or list item begins in it.
	Note, Line int
	Version    string
	// ForEveryone marks an action that the notes ask for whatever is in use.
	ForEveryone bool
}

type cue struct {
	class   Class
	pattern *regexp.Regexp
}

func anyCase(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?i)` + pattern) }

const (
	removing = `\b(remov(e|es|ed|ing|al)|drop(s|ped|ping)?|delet(es|ed)|discontinu\w+|retire[sd]?)\b`
	// What users depend on, as opposed to what a project tidies away for itself.
	surface = "(\\b(support|deprecated|legacy|apis?|crds?|flags?|fields?|values?|options?|parameters?|settings?|annotations?|labels?|" +
		"modes?|features?|default|variables?|providers?|versions?)\\b|`|(?-i:\\b[a-zA-Z]+[a-z][A-Z.][a-zA-Z]))"
	breaking   = `\bbreaking([ -]changes?\b|[:\])!])|(?-i:BREAKING)`
	beforehand = `\b(before|prior to) (you )?(upgrad|updating|proceeding with the upgrade)|\b(do not|don't|never) upgrade\b|\baction (is )?(required|needed)\b|\bmust (first )?(be )?upgrad`
)

var (
	// The first that matches decides.
	cues = []cue{
		{Action, anyCase(`^(before|prior to) (you )?upgrad.*\b(must|need to|have to)\b`)},
		{Removal, anyCase(removing + `.*` + surface + `|` + surface + `.*\b(is|are|been|was|were|be)( now| all)? (removed|dropped|gone|discontinued|retired)\b`)},
		{Removal, anyCase(`\bno longer (be )?(support|serve|avail|accept|read|use|work|honou?r|bundl|include?|ship|recogni|allow|exist|consider)|\bnot\b.{0,80}\bany ?more\b|\b(is|are) now (ignored|rejected)\b`)},
		{Rename, anyCase(`\brenam(e|es|ed|ing)\b|\b(is|are|been|was|were|be)( now| both)? (moved|replaced|superseded)\b|\b(has|have) moved\b|\bmoved (from|to|under)\b|\bis now called\b`)},
		{Requirement, anyCase(`\b(is|are)( now| all| strictly)* (required|mandatory)\b|\bnow requires?\b|\bmust (now )?(be set|set|specify|configure)\b`)},
		{Default, anyCase(`\bdefaults?\b.{0,80}\b(chang|reduc|increas|rais|lower|is now|now is)|\b(chang|updat|switch)\w+ the default|\bnow\b.{0,60}\bdefaults?\b|\bno longer\b.*\bby default\b|\b(is|are) (now )?(en|dis)abled by default\b|\bmakes?\b.*\bthe default\b`)},
		{Action, anyCase(beforehand + `|\b(you|users)( will)? (must|need to|have to)\b|\bif you('re| are)?( currently| still)? us(e|ing)\b.*\b(please|should|must|need)\b`)},
		{Breaking, anyCase(breaking + `|\bbackwards?[ -]incompatible\b|\bnot compatible\b|^\w+(\([^)]*\))?!:|^\[change\]|⚠`)},
		{Deprecation, anyCase(`\bdeprecat(e|es|ing)\b|\b(is|are|been|now) deprecated\b|^(kind: )?deprecated\b`)},
	}
	// A heading lends its class to all below it.
	headingCues = []cue{
		{Removal, anyCase(`^(removed|removals?|dropped)\b|\b(removed|dropped)$`)},
		{Rename, anyCase(`\b(renam\w+|moves)\b`)},
		{Default, anyCase(`\bdefaults\b`)},
		{Action, anyCase(`\b(action|migration) (required|needed)\b|\burgent\b`)},
		{Breaking, anyCase(`\bbreaking\b|\bincompatib|\bbehaviou?r(al)? changes?\b|\bmajor changes\b|\bupgrad(e|ing) notes?\b|⚠`)},
		{Deprecation, anyCase(`\bdeprecat`)},
	}

	urgent      = anyCase(beforehand)
	conditional = anyCase(`\b(if|when|unless|who|using|only)\b`)
	reassuring  = anyCase(`\b(no|none of|not an?|without( any)?|non)\b[ -](\w+ ){0,4}(breaking|action|migration)|\bno changes?\b.*\b(required|needed)\b`)
	// The project's own housekeeping, and the way back, are no part of an upgrade.
	asideHeading = anyCase(`^(docs?|documentation|dependenc(y|ies)( \w+)?|(new )?contributors|community|ci|tests?|testing)$|\bdowngrad|\broll(ing)? ?back\b`)
	aside        = anyCase(`^(docs?|ci|chore|build|tests?|e2e|refactor)(\([^)]*\))?:`)
	// A fix or a feature "removes" all sorts of things, so there only a loss that is spelled out counts.
	benign   = anyCase(`^\[?(bugs?|bug ?fix(es)?|fix(es|ed)?|add(s|ed)?|enhancements?)\b`)
	spelled  = anyCase(breaking + `|` + removing + `.{0,20}\b(support|deprecated|legacy)\b|\bdeprecat(e|es)\b|` + beforehand)
	onlyText = regexp.MustCompile(`^kind: \w+ description: `)
)

// Changes returns what the notes announce, in their order.
func Changes(all []source.Note) []Change {
	var changes []Change
	for i, note := range all {
		for _, p := range passages(note.Text) {
			for _, change := range p.changes() {
				change.Note, change.Line, change.Version = i, p.line, note.Version
				changes = append(changes, change)
			}
		}
	}
	return changes
}

// Alarming reports whether the notes announce more than deprecations.
func Alarming(all []source.Note) bool {
	return slices.ContainsFunc(Changes(all), func(c Change) bool { return c.Class != Deprecation })
}

func (p passage) changes() []Change {
	if slices.ContainsFunc(p.under, asideHeading.MatchString) || aside.MatchString(p.text) {
		return nil
	}
	inherited := p.inherited()
	harmless := inherited == "" && (benign.MatchString(p.text) || slices.ContainsFunc(p.under, benign.MatchString))
	var changes []Change
	for i, sentence := range p.sentences() {
		if reassuring.MatchString(sentence) || harmless && !spelled.MatchString(sentence) {
			continue
		}
		class := classOf(sentence, cues)
		// Below "Removed", a list holds what is gone. Paragraphs, and later sentences, mostly name what to use in its place.
		if class == "" && i == 0 && (p.listed || inherited == Breaking || inherited == Action) {
			class = inherited
		}
		if class != "" {
			asked := urgent.MatchString(sentence) || inherited == Action
			changes = append(changes, Change{Class: class, Text: onlyText.ReplaceAllString(sentence, ""), ForEveryone: asked && !conditional.MatchString(sentence)})
		}
	}
	return changes
}

func (p passage) inherited() Class {
	const longestHeading = 80
	for _, heading := range slices.Backward(p.under) {
		if class := classOf(heading, headingCues); class != "" && len(heading) <= longestHeading && !reassuring.MatchString(heading) {
			return class
		}
	}
	return ""
}

func classOf(text string, among []cue) Class {
	for _, c := range among {
		if c.pattern.MatchString(text) {
			return c.class
		}
	}
	return ""
}
