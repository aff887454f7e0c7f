// Command backup is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/backup"
	"belay/internal/step"
)

func main() { step.Main(settings.Backup, backup.Run) }
