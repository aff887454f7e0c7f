// Command schema writes the profile's JSON Schema, from the Go types and their comments.
// It runs in the folder of the profile package, and takes the file to write.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "schema:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) != 1 {
		return errors.New("usage: go generate ./internal/profile")
	}
	schema, err := profileSchema()
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(arguments[0], append(text, '\n'), 0o644)
}
