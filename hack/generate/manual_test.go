package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../.."

var (
	fence       = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	span        = regexp.MustCompile("`([^`]+)`")
	started     = regexp.MustCompile(`(?:tkn pipeline start |workflowtemplate/)([\w-]+)`)
	parameter   = regexp.MustCompile(`(?:^|\s)(?:-p|--param|--parameter) +['"]?([\w-]+)=`)
	makeCommand = regexp.MustCompile(`^(?:\$ )?(?:\w+=\S* )*make((?: +[^ #]+)*)`)
	makeTarget  = regexp.MustCompile(`(?m)^([a-z0-9-]+):`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// read returns the checkout's files that match, by their paths.
func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(checkout, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			files[path] = string(text)
		}
	}
	return files
}

func manual(t *testing.T) map[string]string { return read(t, "*.md", "docs/*.md", "images/*.md") }

func captured(pattern *regexp.Regexp, text string) []string {
	var all []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

// snippets returns a page's code in order: each command of a fenced block, and each span in backticks.
func snippets(page string) []string {
	var all []string
	blocks := append(fence.FindAllString(page, -1), "")
	for i, prose := range fence.Split(page, -1) {
		all = slices.Concat(all, captured(span, prose), strings.Split(strings.ReplaceAll(blocks[i], "\\\n", ""), "\n"))
	}
	return all
}

// A parameter by itself, as in a table of options, goes to the pipeline that the page started last.
func TestTheManualGivesPipelinesOnlyTheirParameters(t *testing.T) {
	offered := map[string][]string{}
	for _, each := range pipelines() {
		offered[each.name] = each.parameterNames()
	}
	for _, each := range tasks() {
		offered[each.objectName] = pipeline{main: each}.parameterNames()
	}
	checked := 0
	for path, page := range manual(t) {
		name := ""
		for _, snippet := range snippets(page) {
			if match := started.FindStringSubmatch(snippet); match != nil {
				name = match[1]
				assert.True(t, offered[name] != nil || strings.Contains(page, "name: "+name), "%s starts %s, which is neither Belay's nor on the page", path, name)
			}
			for _, given := range captured(parameter, snippet) {
				assert.Contains(t, offered[name], given, "%s gives it to the pipeline %q: %s", path, name, snippet)
				checked++
			}
		}
	}
	assert.Positive(t, checked)
}

func TestTheManualNamesOnlyTargetsThatExist(t *testing.T) {
	var targets, named []string
	for _, makefile := range read(t, "Makefile", "hack/*.mk") {
		targets = append(targets, captured(makeTarget, makefile)...)
	}
	for path, page := range manual(t) {
		for _, snippet := range snippets(page) {
			for _, arguments := range captured(makeCommand, snippet) {
				// Targets come before the first variable.
				for word := range strings.FieldsSeq(arguments) {
					if strings.Contains(word, "=") {
						break
					}
					assert.Contains(t, targets, word, "%s: %s", path, snippet)
					named = append(named, word)
				}
			}
		}
	}
	assert.Subset(t, named, []string{"demo", "install", "bench-run"})
}

// anchors returns those that GitHub gives to a page's headings.
func anchors(page string) []string {
	var all []string
	for _, title := range captured(heading, fence.ReplaceAllString(page, "")) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return all
}

func TestTheManualsLinksResolve(t *testing.T) {
	pages, anchored := manual(t), 0
	for path, page := range pages {
		for _, destination := range captured(link, span.ReplaceAllString(fence.ReplaceAllString(page, ""), "")) {
			if strings.Contains(destination, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(destination, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, "%s links to %s", path, destination)
			if anchor != "" {
				assert.Contains(t, anchors(pages[target]), anchor, "%s links to %s", path, destination)
				anchored++
			}
		}
	}
	assert.Positive(t, anchored)
}
