// Command plan is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/plan"
	"belay/internal/step"
)

func main() { step.Main(settings.Plan, plan.Run) }
