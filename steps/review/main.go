// Command review is one of Belay's steps. See --help.
package main

import (
	"belay/internal/agent"
	"belay/internal/settings"
	"belay/internal/step"
)

func main() { step.Main(settings.Review, agent.Review) }
