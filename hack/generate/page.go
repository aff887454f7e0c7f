package main

import (
	"bytes"
	"fmt"
	"strings"
)

// page is a Markdown document.
type page struct{ bytes.Buffer }

func newPage(title string) *page {
	p := &page{}
	fmt.Fprintf(p, "<!-- %s -->\n\n# %s\n", notice, title)
	return p
}

func (p *page) paragraph(text string) { fmt.Fprintf(p, "\n%s\n", text) }

func (p *page) table(headings ...string) {
	fmt.Fprintf(p, "\n| %s |\n|%s\n", strings.Join(headings, " | "), strings.Repeat("---|", len(headings)))
}

var cellEscaper = strings.NewReplacer("|", `\|`, "<", "&lt;", "\n", " ")

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(p, "| %s ", cellEscaper.Replace(strings.TrimSpace(cell)))
	}
	fmt.Fprintln(p, "|")
}

// code sets each word in backticks, and joins them with commas.
func code(words ...string) string {
	var marked []string
	for _, word := range words {
		if word != "" {
			marked = append(marked, "`"+word+"`")
		}
	}
	return strings.Join(marked, ", ")
}
