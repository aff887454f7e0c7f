// Command smoke-test is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/smoke"
	"belay/internal/step"
)

func main() { step.Main(settings.SmokeTest, smoke.Run) }
