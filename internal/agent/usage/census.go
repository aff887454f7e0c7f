// Package usage counts the objects that use a field or a value, in one pass and without keeping them.
package usage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"belay/internal/finding"
)

// Term is what to look for. Case, dashes and underscores make no difference.
type Term struct {
	// Name is a field, the end of a dotted path, or a value.
	Name string
	// Value, if set, is what the field Name must hold.
	Value string
}

// Use is one way in which the objects of one kind use a term.
type Use struct {
	Kind, Path string
	// Value is the term's own spelling of the value that matched, or empty if the field did.
	Value string
	// Unset means that these objects could set the field, and do not.
	Unset     bool
	Count, Of int
	Examples  []string
}

// String reads like "5 of 9 Kafka objects set spec.zookeeper".
func (u Use) String() string {
	objects := fmt.Sprintf("%d of %d %s objects", u.Count, u.Of, u.Kind)
	switch {
	case u.Kind == Values && u.Value == "":
		return "the release's values set " + u.Path
	case u.Kind == Values:
		return fmt.Sprintf("the release's values have %s in %s", u.Value, u.Path)
	case u.Unset:
		return fmt.Sprintf("%s leave %s unset", objects, u.Path)
	case u.Value != "":
		return fmt.Sprintf("%s have %s in %s", objects, u.Value, u.Path)
	}
	return objects + " set " + u.Path
}

// Values is the kind under which a release's Helm values are counted.
const Values = "values"

// mostUses bounds the paths that are counted for a term, since a map's keys are the users' own.
const mostUses = 100

// census counts uses. It is safe for concurrent use.
type census struct {
	// byEnding finds the terms by their folded name, and by its last segment.
	byEnding map[string][]Term
	// optional holds, by kind, the declared paths that a term names.
	optional map[string]map[string][]Term

	mu     sync.Mutex
	totals map[string]int
	uses   map[Term]map[place]*Use
}

type place struct {
	kind, path, value string
	unset             bool
}

type hit struct {
	term Term
	place
}

func newCensus(terms []Term) *census {
	c := &census{byEnding: map[string][]Term{}, optional: map[string]map[string][]Term{}, totals: map[string]int{}, uses: map[Term]map[place]*Use{}}
	for _, term := range terms {
		name := Fold(term.Name)
		for _, ending := range []string{name, name[strings.LastIndex(name, ".")+1:]} {
			if !slices.Contains(c.byEnding[ending], term) {
				c.byEnding[ending] = append(c.byEnding[ending], term)
			}
		}
	}
	return c
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "", "[*]", "", "[]", "")

// Fold gives a name one spelling.
func Fold(name string) string { return strings.Trim(separators.Replace(strings.ToLower(name)), ".") }

// naming returns the terms that name the field at a path.
func (c *census) naming(path, key string) []Term {
	var terms []Term
	for _, term := range c.byEnding[Fold(key)] {
		if strings.HasSuffix("."+Fold(path), "."+Fold(term.Name)) {
			terms = append(terms, term)
		}
	}
	return terms
}

// declare tells of a field that a kind may have, so that the objects without it are counted. Call it before add.
func (c *census) declare(kind, path string) {
	if terms := c.naming(path, path[strings.LastIndex(path, ".")+1:]); terms != nil {
		if c.optional[kind] == nil {
			c.optional[kind] = map[string][]Term{}
		}
		c.optional[kind][path] = terms
	}
}

// add counts one object.
func (c *census) add(kind, name string, content map[string]any) {
	hits, present := map[hit]bool{}, map[string]bool{}
	Walk("", "", content, func(path, key string, value any) {
		present[path] = true
		text := scalar(value)
		for _, term := range c.naming(path, key) {
			if term.Value == "" || Fold(term.Value) == text {
				hits[hit{term, place{kind: kind, path: path, value: term.Value}}] = true
			}
		}
		for _, term := range c.byEnding[text] {
			if text != "" && term.Value == "" && Fold(term.Name) == text {
				hits[hit{term, place{kind: kind, path: path, value: term.Name}}] = true
			}
		}
	})
	for path, terms := range c.optional[kind] {
		if parent := path[:max(0, strings.LastIndex(path, "."))]; present[parent] && !present[path] {
			for _, term := range terms {
				hits[hit{term, place{kind: kind, path: path, unset: true}}] = true
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.totals[kind]++
	for h := range hits {
		c.count(h, name)
	}
}

func (c *census) count(h hit, name string) {
	if c.uses[h.term] == nil {
		c.uses[h.term] = map[place]*Use{}
	}
	use := c.uses[h.term][h.place]
	if use == nil {
		if len(c.uses[h.term]) >= mostUses {
			return
		}
		use = &Use{Kind: h.kind, Path: h.path, Value: h.value, Unset: h.unset}
		c.uses[h.term][h.place] = use
	}
	use.Count++
	use.Examples = Sample(use.Examples, name)
}

// Sample adds a name and keeps the first few by name, so that examples do not depend on the order of a scan.
func Sample(examples []string, name string) []string {
	at, _ := slices.BinarySearch(examples, name)
	examples = slices.Insert(examples, at, name)
	return examples[:min(len(examples), finding.MaxExamples)]
}

func (c *census) usesOf(term Term) []Use {
	c.mu.Lock()
	defer c.mu.Unlock()
	var uses []Use
	for _, use := range c.uses[term] {
		use.Of = c.totals[use.Kind]
		uses = append(uses, *use)
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.String(), b.String())) })
	return uses
}

// Walk visits every field and list item that is not null. An item has its list's key, and [*] in its path.
func Walk(path, key string, value any, visit func(path, key string, value any)) {
	if value == nil {
		return
	}
	visit(path, key, value)
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			Walk(strings.TrimPrefix(path+"."+name, "."), name, field, visit)
		}
	case []any:
		for _, item := range value {
			Walk(path+"[*]", key, item, visit)
		}
	}
}

// scalar folds a value that is short enough to be a name.
func scalar(value any) string {
	const longest = 100
	switch value := value.(type) {
	case map[string]any, []any:
		return ""
	case string:
		if len(value) > longest {
			return ""
		}
	}
	return Fold(fmt.Sprint(value))
}
