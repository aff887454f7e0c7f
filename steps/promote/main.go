// Command promote is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/promote"
	"belay/internal/step"
)

func main() { step.Main(settings.Promote, promote.Run) }
