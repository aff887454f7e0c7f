package notes

import (
	"regexp"
	"slices"
	"strings"
)

// Name is something that a change mentions: a kind, field, value, flag or variable.
type Name struct {
	Text string
	// Value is set where the notes write "name: value" or "name=value".
	Value string
	// Literal marks code and identifiers. Any other name is a word that may be no more than English.
	Literal bool
}

var (
	// What follows these is the replacement, and using that is no risk.
	replacement = anyCase(`\b(in[ -]favou?r of|replaced (by|with)|superseded by|is now called|(renamed|moved|migrate|switch|move) (to|under)|(please )?use\b[^,;]*\binstead|in (its|their) place)\b.*`)
	fromTo      = anyCase(`(\b(?:renam|mov|chang)\w+\b.*?) (?:to|into) .*`)
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	assignment  = regexp.MustCompile(`^([\w./-]+)(?:: +|=)"?([\w./-]+)"?$`)
	word        = regexp.MustCompile(`(?:--)?[A-Za-z][\w./-]*\w`)
	identifier  = regexp.MustCompile(`^--|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|_|[A-Za-z]-?\d|[a-z]{2}[./][a-zA-Z]{2}`)
	release     = regexp.MustCompile(`^v?\d+\.\d|^v?\d+$`)
	apiVersion  = regexp.MustCompile(`\bv\d+((alpha|beta)\d+)?\b(\.\d)?`)
	// "the turbo mode" names turbo.
	labelNoun = anyCase(`^(modes?|fields?|options?|types?|values?|settings?|flags?|parameters?|providers?|backends?|strateg(y|ies))$`)
	oldAndNew = regexp.MustCompile("(?i)`?([a-z][\\w.-]*\\w)`?(?: (?:value|key|option|setting|parameter))?(?: (?:is|was|has|have|been|now))*" +
		" (?:renamed to|moved to|moved under|replaced by|replaced with|called|becomes|->|→) `?([a-z][\\w.-]*\\w)" +
		"|\\b(?:renam|mov|replac)\\w+ (?:the )?(?:(?:helm|chart|value|key|option|setting) )*`?([a-z][\\w.-]*\\w)`?(?: (?:value|key|option|setting))? (?:to|with|by) `?([a-z][\\w.-]*\\w)")
)

// subject is the sentence without the part that names a replacement.
func (c Change) subject() string {
	return fromTo.ReplaceAllString(replacement.ReplaceAllString(c.Text, ""), "$1")
}

// Names returns what the change is about, leaving out what takes its place.
func (c Change) Names() []Name {
	var names []Name
	for _, span := range codeSpan.FindAllStringSubmatch(c.subject(), -1) {
		if pair := assignment.FindStringSubmatch(span[1]); pair != nil {
			names = append(names, Name{Text: pair[1], Value: pair[2], Literal: true})
		} else if text, _, _ := strings.Cut(span[1], ":"); !strings.Contains(text, " ") {
			names = append(names, Name{Text: text, Literal: true})
		}
	}
	words := word.FindAllString(codeSpan.ReplaceAllString(c.subject(), " the "), -1)
	for i, text := range words {
		next := ""
		if i+1 < len(words) {
			next = words[i+1]
		}
		if literal := identifier.MatchString(text); literal || capitalised(text) || labelNoun.MatchString(next) {
			names = append(names, Name{Text: text, Literal: literal})
		}
		// Prose writes cruiseSpeed as Cruise Speed.
		if capitalised(text) && capitalised(next) {
			names = append(names, Name{Text: text + " " + next})
		}
	}
	return slices.DeleteFunc(names, func(n Name) bool { return release.MatchString(n.Text) || apiVersion.FindString(n.Text) == n.Text })
}

// APIVersions returns the versions of an API, such as v1beta1, that the change is about.
func (c Change) APIVersions() []string {
	return slices.DeleteFunc(apiVersion.FindAllString(c.subject(), -1), func(text string) bool { return strings.Contains(text, ".") })
}

// Renamed returns the new name of each old one, where the change gives both.
func (c Change) Renamed() map[string]string {
	renamed := map[string]string{}
	for _, pair := range oldAndNew.FindAllStringSubmatch(c.Text, -1) {
		renamed[pair[1]+pair[3]] = pair[2] + pair[4]
	}
	return renamed
}

func capitalised(text string) bool { return text != "" && text[0] >= 'A' && text[0] <= 'Z' }
