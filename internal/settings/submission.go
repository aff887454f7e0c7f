package settings

import (
	"slices"

	"belay/internal/fault"
	"belay/internal/spelling"
)

// Submission names the parameters of the Argo workflow that a step is part of. Argo takes any name, and passes over those that nothing reads.
type Submission struct {
	Given []string `env:"BELAY_GIVEN_PARAMETERS" help:"The names of the workflow's parameters. Belay's own workflows set this."`
	Known []string `env:"BELAY_KNOWN_PARAMETERS" help:"The names that given-parameters may hold."`
}

// Check refuses the first parameter that would have no effect.
func (s Submission) Check() error {
	known := Listed(s.Known)
	for _, name := range Listed(s.Given) {
		if !slices.Contains(known, name) {
			return fault.BadInput("this workflow has no parameter %q%s", name, spelling.Hint(name, known))
		}
	}
	return nil
}
