// Publish pushes the sample operator's image, and a chart for each argument, to $REGISTRY/charts/widget.
// An argument is a version, and optionally that version's default values:
//
//	go run ./e2e/operator/publish '1.0.0={crd: {storage: v1alpha1}}' 1.1.0 '1.2.0={flaw: crash}'
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"belay/e2e/operator/sample"
)

func main() {
	if err := publish(context.Background(), os.Getenv("REGISTRY"), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func publish(ctx context.Context, registry string, versions []string) error {
	if registry == "" || len(versions) == 0 {
		return errors.New("usage: REGISTRY=host:port publish VERSION[=VALUES]...; helm4 must be on PATH")
	}
	repository, err := sample.PushImage(ctx, registry)
	if err != nil {
		return err
	}
	for _, argument := range versions {
		version, values, _ := strings.Cut(argument, "=")
		if err := sample.Tag(ctx, repository, version); err != nil {
			return err
		}
		image := fmt.Sprintf("image: {repository: %q}", repository)
		reference, err := sample.Chart(version, image, values).Push(ctx, registry+"/charts")
		if err != nil {
			return err
		}
		fmt.Println("Pushed", reference, version)
	}
	return nil
}
