// Package report sets one run out for people, from its record alone, as Markdown or as one self-contained HTML page.
package report

import (
	"context"
	"embed"
	htmltemplate "html/template"
	"io"
	"regexp"
	"strings"
	texttemplate "text/template"
	"time"

	"belay/internal/markdown"
	"belay/internal/record"
	"belay/internal/settings"
)

//go:embed report.md.tmpl report.html.tmpl
var templates embed.FS

// Report is a record, with what can be worked out from its plan.
type Report struct {
	*record.Record
	CRDs    []CRDChange
	Objects []ObjectChange
	// WayBack says how to roll back, and Commands do it.
	WayBack  string
	Commands []string
}

// Of gathers a run's report. KubeconfigSecret is how Belay reaches the run's cluster, if that is another one.
func Of(ctx context.Context, store record.Store, r *record.Record, kubeconfigSecret string) (*Report, error) {
	report := &Report{Record: r}
	report.WayBack, report.Commands = wayBack(r, kubeconfigSecret)
	if !record.Planned.In(r) {
		return report, nil
	}
	plan, err := record.Planned.Get(ctx, store, r)
	if err != nil {
		return nil, err
	}
	// A chart that did not render has no target to compare with.
	if plan.To.Revision.Number > 0 {
		report.Objects = objectChanges(plan)
		report.CRDs, err = crdChanges(plan)
	}
	return report, err
}

func wayBack(r *record.Record, kubeconfigSecret string) (string, []string) {
	switch {
	case !r.Wrote():
		return "The run changed nothing, so there is nothing to roll back.", nil
	case r.State == record.RolledBack:
		return "The old version is back. There is nothing left to roll back.", nil
	case r.Backup == nil:
		return "The run's backup has expired, so Belay cannot roll it back.", nil
	}
	parameters := " -p " + quoted("undo="+r.Run) + " -p release=" + r.Release.Name + " -p namespace=" + r.Release.Namespace
	if kubeconfigSecret != "" {
		parameters += " -p " + quoted("kubeconfig-secret="+kubeconfigSecret)
	}
	text := "The run has not finished. This takes back what it wrote:"
	if r.Done(settings.Promote.Name) {
		text = "This goes back to " + r.Installed.Version + ". It plans first, and refuses if that would lose data:"
	}
	return text, []string{
		"tkn pipeline start belay-rollback -n belay -s belay --use-param-defaults --showlog --pipeline-timeout 8h --tasks-timeout 6h" + parameters,
		"argo submit --from workflowtemplate/belay-rollback -n belay --log" + parameters,
	}
}

var shellWord = regexp.MustCompile(`^[\w=.-]+$`)

func quoted(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func (r *Report) functions() texttemplate.FuncMap {
	return texttemplate.FuncMap{
		"clock":   func(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" },
		"elapsed": func(t time.Time) string { return t.Sub(r.Started).Round(time.Second).String() },
		"text":    markdown.Text,
		"code":    markdown.Block,
	}
}

// HTML writes a page that loads nothing and runs no script.
func (r *Report) HTML(out io.Writer) error {
	page, err := htmltemplate.New("report.html.tmpl").Funcs(r.functions()).ParseFS(templates, "report.html.tmpl")
	if err != nil {
		return err
	}
	return page.Execute(out, r)
}

// Markdown writes the same as HTML does.
func (r *Report) Markdown(out io.Writer) error {
	page, err := texttemplate.New("report.md.tmpl").Funcs(r.functions()).ParseFS(templates, "report.md.tmpl")
	if err != nil {
		return err
	}
	return page.Execute(out, r)
}
