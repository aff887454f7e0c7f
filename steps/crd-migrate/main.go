// Command crd-migrate is one of Belay's steps. See --help.
package main

import (
	"belay/internal/settings"
	"belay/internal/stage/migrate"
	"belay/internal/step"
)

func main() { step.Main(settings.CRDMigrate, migrate.Run) }
