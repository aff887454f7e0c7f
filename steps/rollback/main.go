// Command rollback is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/undo"
	"belay/internal/step"
)

func main() { step.Main(settings.Rollback, undo.Run) }
