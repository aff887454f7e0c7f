package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// indexEntry is one version of a chart in a repository's index.
type indexEntry struct {
	metadata `yaml:",inline"`
	URLs     []string
	Created  string
	Digest   string
	Removed  bool
}

var errNoEntries = errors.New("it has no entries")

// readIndex returns one chart's entries, and the names of all charts.
func readIndex(index []byte, chart string) (entries []indexEntry, charts []string, err error) {
	if json.Valid(index) {
		var whole struct{ Entries map[string]json.RawMessage }
		if json.Unmarshal(index, &whole) != nil || whole.Entries == nil {
			return nil, nil, errNoEntries
		}
		if own := whole.Entries[chart]; own != nil {
			err = json.Unmarshal(own, &entries)
		}
		return entries, slices.Collect(maps.Keys(whole.Entries)), err
	}
	var own map[string][]indexEntry
	if block, charts := cutChart(index, chart); len(charts) > 0 && yaml.Unmarshal(block, &own) == nil {
		return own[chart], charts, nil
	}
	// The index is in flow style, or uses an anchor from outside the chart's block.
	var whole struct{ Entries map[string]yaml.Node }
	if yaml.Unmarshal(index, &whole) != nil || whole.Entries == nil {
		return nil, nil, errNoEntries
	}
	if node, found := whole.Entries[chart]; found {
		err = node.Decode(&entries)
	}
	return entries, slices.Collect(maps.Keys(whole.Entries)), err
}

// cutChart finds a chart's block by its indentation, because parsing all of a large index takes seconds and
// hundreds of megabytes. YAML indents all that belongs to a key more deeply, but for the dashes of a list.
func cutChart(index []byte, chart string) (block []byte, charts []string) {
	var inEntries, inChart bool
	var chartIndent int
	for line := range bytes.Lines(bytes.TrimPrefix(index, []byte(byteOrderMark))) {
		text := bytes.TrimLeft(line, " ")
		indent := len(line) - len(text)
		text = bytes.TrimSpace(text)
		switch {
		case len(text) == 0 || text[0] == '#':
		case indent == 0:
			inEntries, inChart = string(text) == "entries:", false
		case inEntries && text[0] != '-' && (chartIndent == 0 || indent == chartIndent):
			key, _, _ := bytes.Cut(text, []byte(":"))
			name := string(bytes.Trim(key, `"' `))
			charts, chartIndent, inChart = append(charts, name), indent, name == chart
		}
		if inChart {
			block = append(block, line...)
		}
	}
	return block, charts
}
