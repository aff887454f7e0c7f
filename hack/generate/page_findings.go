package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strconv"
	"strings"
)

const findingsIntroduction = "A finding's ID is one of the kinds below, mostly followed by a colon and the object or field that it is about.\n" + `Its message says what was seen in your cluster, and its fix what to do.

| Severity | Meaning | Verdict |
|---|---|---|
| block | The upgrade would lose data, leave a live object invalid, wedge a release, ignore a value that you set, or be impossible to undo. | blocked |
| warn | A person should look. The stage still runs. | risky |
| info | Belay handles it. | routine |

` + "To go on in spite of a finding, give its whole ID in the `accept` parameter (`BELAY_ACCEPT`). There is no blanket force."

// findingsPage has a section for each group of Kind constants, headed by the group's comment.
func findingsPage(root string) ([]byte, error) {
	paths, err := filepath.Glob(filepath.Join(root, "internal/finding/kinds_*.go"))
	if err != nil {
		return nil, err
	}
	p := newPage("Findings")
	p.paragraph(findingsIntroduction)
	seen := map[string]bool{}
	for _, path := range paths {
		source, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, declaration := range source.Decls {
			group, ok := declaration.(*ast.GenDecl)
			if !ok || group.Tok != token.CONST {
				continue
			}
			area := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(path), "kinds_"), ".go")
			if err := p.kinds(group, area, seen); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return p.Bytes(), nil
}

func (p *page) kinds(group *ast.GenDecl, area string, seen map[string]bool) error {
	heading, rest, _ := strings.Cut(strings.Join(strings.Fields(group.Doc.Text()), " "), ". ")
	p.paragraph("## " + cmp.Or(strings.TrimSuffix(heading, "."), capitalize(area)))
	if rest != "" {
		p.paragraph(rest)
	}
	p.table("Kind", "Meaning")
	for _, spec := range group.Specs {
		constant := spec.(*ast.ValueSpec)
		name := constant.Names[0].Name
		meaning := strings.TrimLeft(strings.TrimPrefix(constant.Doc.Text(), name), ": \n")
		if meaning == "" || len(constant.Values) != 1 {
			return fmt.Errorf("%s needs a value and a comment of its own, in a const block", name)
		}
		id, err := strconv.Unquote(types.ExprString(constant.Values[0]))
		if err != nil || seen[id] {
			return fmt.Errorf("%s needs a string that no other kind has", name)
		}
		seen[id] = true
		p.row(code(id), capitalize(meaning))
	}
	return nil
}

func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
