// Package sample builds the sample operator's image and its charts.
package sample

import (
	"embed"
	"io/fs"
	"strings"

	"belay/e2e/harness/chart"
)

// Group is the API group that the files name, and the chart's default.
const Group = "example.test"

// Profile checks the operator with a canary.
//
//go:embed profile.yaml
var Profile string

//go:embed all:chart
var files embed.FS

// Chart is one version of the operator. The values, in YAML, become its defaults: chart/values.yaml lists them.
func Chart(version string, values ...string) chart.Chart {
	c := chart.New(version).WithValues(read("chart/values.yaml")).WithValues(values...)
	templates, err := fs.Glob(files, "chart/templates/*")
	if err != nil {
		panic(err)
	}
	for _, name := range templates {
		c = c.With(strings.TrimPrefix(name, "chart/"), read(name))
	}
	return c
}

func read(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(text)
}
