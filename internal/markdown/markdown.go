// Package markdown keeps other people's text literal in a Markdown page.
package markdown

import (
	"regexp"
	"strings"
)

var (
	markup   = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&!#$@]|^[-+=]")
	lineEnds = strings.NewReplacer("\r\n", "\n    ", "\r", "\n    ", "\n", "\n    ")
)

// Text keeps text literal on one line, in a table or a list too.
func Text(text string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}

// Block indents lines, since a fence could be closed from inside. It needs a blank line before it.
func Block(lines ...string) string {
	return "    " + lineEnds.Replace(strings.Join(lines, "\n"))
}
