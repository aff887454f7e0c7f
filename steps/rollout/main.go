// Command rollout is one of Belay's steps. See --help.
package main

import (
	"belay/internal/rollout"
	"belay/internal/settings"
	"belay/internal/step"
)

func main() { step.Main(settings.Rollout, rollout.Run) }
