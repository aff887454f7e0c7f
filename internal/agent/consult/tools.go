package consult

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay/internal/agent/model"
	"belay/internal/agent/usage"
	"belay/internal/finding"
	"belay/internal/source"
	"belay/internal/step"
)

const (
	pageSize        = 12 << 10
	mostSimulations = 3

	paged = `{"type": "object", "additionalProperties": false, "properties": {"page": {"type": "integer", "description": "From 1. The first page says how many there are."}}}`
	named = `{"type": "object", "required": ["name"], "additionalProperties": false, "properties": {
		"name": {"type": "string", "description": "A field, the end of a dotted path, a value, a flag or a variable."},
		"value": {"type": "string", "description": "If given, what the field must hold."}}}`
	versioned = `{"type": "object", "required": ["version"], "additionalProperties": false, "properties": {"version": {"type": "string"}}}`
)

// tools only read. None repeats its arguments, since the model could then quote its own words.
func (c *Consultation) tools() []model.Tool {
	fixed := func(text string) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return text, nil }
	}
	tools := []model.Tool{
		c.pages("notes", "The release notes of every version crossed.", fixed(c.Case.Pages.Notes)),
		c.pages("crd_changes", "What changes in the CRDs.", fixed(c.Case.Pages.CRDChanges)),
		c.pages("manifest_changes", "What changes in the release's other objects, and in the keys of the chart's values.", fixed(c.Case.Pages.ManifestChanges)),
		c.pages("logs", "The failure's error, and the failed pods' last events and log lines.", fixed(strings.Join(c.Case.Symptoms(), "\n"))),
		c.pages("versions", "The versions that the source offers, the newest first.", fixed(c.versions())),
		{Name: "usage", Description: "Which custom resources, Helm values and workloads use a field or a value.", Parameters: named, Call: c.usage},
	}
	if c.Events != nil {
		tools = append(tools, c.pages("events", "The present warning events in the release's namespace.", func(ctx context.Context) (string, error) {
			events, err := c.Events(ctx)
			return strings.Join(events, "\n"), err
		}))
	}
	if c.Simulate != nil {
		tools = append(tools, model.Tool{Name: "plan", Description: "Simulate an upgrade to another version, and get its findings.", Parameters: versioned, Call: c.plan})
	}
	return tools
}

func (c *Consultation) pages(name, description string, read func(context.Context) (string, error)) model.Tool {
	return model.Tool{Name: name, Description: description, Parameters: paged, Call: func(ctx context.Context, arguments string) (string, error) {
		asked, err := model.Decode[struct {
			Page int `json:"page"`
		}](arguments)
		if err != nil {
			return "", err
		}
		text, err := read(ctx)
		if err != nil {
			return "", errors.New(mask(c.Secrets, err.Error()))
		}
		// Masking comes first, so that no page ends inside a secret.
		pages, number := split(mask(c.Secrets, cmp.Or(text, "There is nothing."))), max(asked.Page, 1)
		if number > len(pages) {
			return "", fmt.Errorf("there are %d pages", len(pages))
		}
		return fmt.Sprintf("Page %d of %d\n", number, len(pages)) + c.show(pages[number-1]), nil
	}}
}

// split cuts text into pages, at the ends of lines where it can.
func split(text string) []string {
	var pages []string
	for len(text) > pageSize {
		end := cmp.Or(strings.LastIndexByte(text[:pageSize], '\n')+1, pageSize)
		pages, text = append(pages, strings.ToValidUTF8(text[:end], "")), text[end:]
	}
	return append(pages, strings.ToValidUTF8(text, ""))
}

func (c *Consultation) versions() string {
	var lines []string
	for _, v := range slices.Backward(c.Case.Versions) {
		line := "version " + v.Number + " is offered"
		if c.Case.Failed(v.Number) {
			line += ", and was rolled back here before"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// usage gives counts, paths and names, and never a stored value.
func (c *Consultation) usage(ctx context.Context, arguments string) (string, error) {
	const mostUses, mostNames = 20, 3
	asked, err := model.Decode[struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}](arguments)
	if err != nil {
		return "", err
	}
	term := usage.Term{Name: asked.Name, Value: asked.Value}
	survey := c.Case.Survey(ctx, []usage.Term{term})
	lines := survey.Unread
	for _, kind := range survey.Kinds {
		if usage.Fold(kind.Name) == usage.Fold(asked.Name) {
			lines = append(lines, fmt.Sprintf("there are %d %s objects; versions in use that the target does not store: %v", kind.Count, kind.Name, kind.Leaving))
		}
	}
	uses := survey.Uses(term)
	for _, use := range uses[:min(len(uses), mostUses)] {
		lines = append(lines, fmt.Sprintf("%s, such as %s", use, strings.Join(use.Examples[:min(len(use.Examples), mostNames)], ", ")))
	}
	return c.show(cmp.Or(strings.Join(lines, "\n"), "No use.")), nil
}

func (c *Consultation) plan(ctx context.Context, arguments string) (string, error) {
	asked, err := model.Decode[struct {
		Version string `json:"version"`
	}](arguments)
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(c.Case.Versions, func(v source.Version) bool { return source.Same(v.Number, asked.Version) })
	if at < 0 {
		return "", errors.New("the source does not offer that version")
	}
	if c.simulations++; c.simulations > mostSimulations {
		return "", fmt.Errorf("only %d plans may be simulated", mostSimulations)
	}
	version := c.Case.Versions[at].Number
	findings, err := c.Simulate(ctx, version)
	if err != nil {
		return "", errors.New(mask(c.Secrets, err.Error()))
	}
	// Every read-only plan warns that it is one, which tells the versions no further apart.
	findings = slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return f.Kind() == finding.WriteUnchecked || f.Kind() == finding.CRDDryRunSkipped
	})
	return c.show("A plan for " + version + ", without the API server's dry runs. " + describe(step.Redacted(c.Secrets, findings))), nil
}
