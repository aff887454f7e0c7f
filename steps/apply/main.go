// Command apply is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/apply"
	"belay/internal/step"
)

func main() { step.Main(settings.Apply, apply.Run) }
