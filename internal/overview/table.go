package overview

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// Print writes the versions, then at most that many runs of each row, then whatever could not be seen.
func Print(out io.Writer, rows []*Row, runs int) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cmp.Or(strings.Map(printable, cell), "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	line("OPERATOR", "ENVIRONMENT", "CLUSTER", "RELEASE", "INSTALLED", "AVAILABLE", "VERIFIED")
	for _, row := range rows {
		line(row.Operator, row.Environment, row.Cluster, row.Release, row.Installed, row.Available, row.Verified)
	}
	line(" ")
	line("OPERATOR", "ENVIRONMENT", "CLUSTER", "STARTED (UTC)", "FROM", "TO", "VERDICT", "STATE", "RUN")
	for _, row := range rows {
		for _, run := range row.Runs[:min(len(row.Runs), runs)] {
			line(row.Operator, row.Environment, row.Cluster, run.Started.UTC().Format(time.DateTime), run.From, run.To, string(run.Verdict), string(run.State), run.ID)
		}
	}
	for _, row := range rows {
		if row.Problem != "" {
			line(strings.Join(strings.Fields(row.Operator+" "+row.Environment+" "+row.Cluster), " ") + ": " + row.Problem)
		}
	}
	return table.Flush()
}

// printable keeps a server's words from moving the terminal's cursor.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
