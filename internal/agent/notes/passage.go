// Package notes finds the changes that release notes announce, and the names that each of them mentions.
// It does no I/O, and has no rule for any one project.
package notes

import (
	"regexp"
	"strings"
)

// passage is a paragraph, a list item or a table's row.
type passage struct {
	text string
	line int
	// listed is false for a paragraph.
	listed bool
	// under holds the headings and the list items that it sits below, outermost first.
	under []string
}

var (
	headingLine = regexp.MustCompile(`^(#{1,6})\s+(.*)`)
	// A short line that is bold, or ends in a colon, heads what follows in notes that use no # marks.
	labelLine = regexp.MustCompile(`^(?:\*\*([^*]{3,40})\*\*:?|([A-Za-z][A-Za-z ,]{2,30}):)$`)
	itemLine  = regexp.MustCompile(`^(\s*)(?:[-*+]|\d+[.)])\s+(.*)`)
	fenceLine = regexp.MustCompile("^\\s*(```|~~~)")

	markup    = regexp.MustCompile(`\{\{[<%].*?[>%]\}\}|<!--.*?-->|\*\*|^>\s*|^\[[^\]]+\]:\s.*`)
	link      = regexp.MustCompile(`\[([^\]]*)\]\([^)]*\)`)
	credit    = regexp.MustCompile(`https?://\S+|\B[#@][\w-]+|\b(?i:PR|issue) \d+`)
	emptyPair = regexp.MustCompile(`\([\s,()]*\)`)
	fullStop  = regexp.MustCompile("([.!?])\\s+([A-Z`])")
)

const labelDepth = 7

type level struct {
	depth int
	text  string
}

// outline follows the headings and list items that enclose the line being read.
type outline struct {
	headings, items []level
	passages        []passage
	open            bool
}

// passages cuts Markdown up. Blocks of code are left out.
func passages(text string) []passage {
	var o outline
	fenced := false
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimRight(line, " \t\r"); fenceLine.MatchString(line) {
			fenced, o.open = !fenced, false
		} else if !fenced {
			o.read(i+1, line)
		}
	}
	return o.passages
}

func (o *outline) read(number int, line string) {
	text := plain(strings.TrimSpace(line))
	if heading := headingLine.FindStringSubmatch(line); heading != nil {
		o.headings = append(above(o.headings, len(heading[1])), level{len(heading[1]), plain(heading[2])})
		o.items, o.open = nil, false
	} else if label := labelLine.FindStringSubmatch(line); label != nil && !o.open {
		o.headings, o.items = append(above(o.headings, labelDepth), level{labelDepth, label[1] + label[2]}), nil
	} else if item := itemLine.FindStringSubmatch(line); item != nil {
		o.items = above(o.items, len(item[1]))
		o.begin(passage{text: plain(item[2]), line: number, listed: true})
		o.items = append(o.items, level{len(item[1]), plain(item[2])})
	} else if text == "" {
		o.open = false
	} else if o.open && !strings.HasPrefix(text, "|") {
		o.passages[len(o.passages)-1].text += " " + text
	} else {
		o.items = above(o.items, len(line)-len(strings.TrimLeft(line, " \t")))
		o.begin(passage{text: text, line: number, listed: strings.HasPrefix(text, "|")})
	}
}

func (o *outline) begin(p passage) {
	for _, levels := range [][]level{o.headings, o.items} {
		for _, l := range levels {
			p.under = append(p.under, l.text)
		}
	}
	o.passages, o.open = append(o.passages, p), true
}

func above(levels []level, depth int) []level {
	for len(levels) > 0 && levels[len(levels)-1].depth >= depth {
		levels = levels[:len(levels)-1]
	}
	return levels
}

// plain leaves the words, and drops links, credits and other markup. Backticks stay, since they mark names.
func plain(text string) string {
	text = link.ReplaceAllString(markup.ReplaceAllString(text, ""), "$1")
	return strings.Join(strings.Fields(emptyPair.ReplaceAllString(credit.ReplaceAllString(text, ""), "")), " ")
}

func (p passage) sentences() []string {
	return strings.Split(fullStop.ReplaceAllString(p.text, "$1\n$2"), "\n")
}
