// Command detect is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/detect"
	"belay/internal/step"
)

func main() { step.Main(settings.Detect, detect.Run) }
