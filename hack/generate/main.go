// Generate writes both engines' YAML and the reference pages from the steps' settings. Run it in the checkout's root.
//
// A step in settings.Steps gets its Task, its template and its reference by itself. A pipeline that both engines
// run alike is an entry in pipelines. Anything else is a function, in a file of its own, that manifests calls.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if the files are out of date")
	flag.Parse()
	if err := run(*check); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(check bool) error {
	files, err := render(".")
	if err != nil {
		return err
	}
	drifted, err := files.drift(".")
	if err != nil {
		return err
	}
	if check && len(drifted) > 0 {
		return fmt.Errorf("run `make generate`, since these are out of date: %s", strings.Join(drifted, ", "))
	}
	return files.write(".", drifted)
}

// manifests lists every file under tasks/ and pipelines/, but for the kustomizations, which follow from it.
func manifests() []manifest {
	return slices.Concat(tektonManifests(), argoManifests(), accountManifests(), approvalManifests(), triggerManifests())
}

func render(root string) (tree, error) {
	findings, err := findingsPage(root)
	if err != nil {
		return nil, err
	}
	files := tree{"docs/steps.md": stepsPage(), "docs/findings.md": findings}
	for _, m := range slices.Concat(manifests(), kustomizations(manifests())) {
		if files[m.path], err = m.encode(); err != nil {
			return nil, fmt.Errorf("%s: %w", m.path, err)
		}
	}
	return files, nil
}
