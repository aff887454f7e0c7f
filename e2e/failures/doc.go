// Package failures holds the table of ways in which operator upgrades fail. Its tests, under the build tag e2e, play
// each case on a real cluster: through Belay on a Helm release, through Belay on plain manifests, and through plain Helm.
package failures
