package source

import (
	"fmt"
	"strings"

	"belay/internal/finding"
)

// judge returns the findings about moving to next in one stage.
func (c chooser) judge(next release, skipped []string) []finding.Finding {
	var findings []finding.Finding
	object := "version " + next.Number
	if why := c.holds(next); why != "" {
		findings = append(findings, finding.Warn(finding.VersionHeld, next.Number, object,
			fmt.Sprintf("Version %s %s. It is taken because it was named exactly.", next.Number, why),
			"Give a constraint in place of the exact version, to let the profile decide."))
	}
	if c.installed == nil {
		return findings
	}
	installed := c.installed.Original()
	if next.semver.LessThan(c.installed) {
		findings = append(findings, finding.Block(finding.VersionDowngrade, next.Number, object,
			fmt.Sprintf("Version %s is older than the installed %s, and may not read what that has written.", next.Number, installed),
			"Name a newer version, or undo an upgrade with belay-rollback. To downgrade all the same, accept this finding."))
	}
	for _, stop := range c.stopsBetween(c.installed, next.semver) {
		findings = append(findings, finding.Block(finding.StopSkipped, stop, object,
			fmt.Sprintf("Going from %s to %s jumps over %s, which the profile requires as a stop.", installed, next.Number, stop),
			fmt.Sprintf("Upgrade to %s first.", stop)))
	}
	if len(skipped) > 0 && !c.Direct {
		findings = append(findings, finding.Warn(finding.MinorSkipped, next.Number, object,
			fmt.Sprintf("Going from %s to %s jumps over %s. Many operators migrate their data one minor version at a time.",
				installed, next.Number, strings.Join(skipped, ", ")),
			"Give a constraint to go hop by hop, or set hops: direct if the operator allows the jump."))
	}
	return findings
}

// CheckApp compares the operator in a fetched chart with the installed one: a newer chart can carry an older operator.
func CheckApp(installedApp string, target Version) []finding.Finding {
	installed, app, chart := parse(installedApp), parse(target.AppVersion), parse(target.Number)
	object := "version " + target.Number
	switch {
	case app == nil || installed == nil:
		return nil
	case app.LessThan(installed) && (isPrerelease(app) || core(app) != core(installed)):
		return []finding.Finding{finding.Block(finding.AppVersionDowngrade, number(target.AppVersion), object,
			fmt.Sprintf("Chart %s carries operator %s, which is older than the installed %s.", target.Number, target.AppVersion, installedApp),
			"Choose another chart version, or accept this finding if the operator was renumbered.")}
	case isPrerelease(app) && !app.Equal(installed) && chart != nil && chart.Prerelease() == "":
		return []finding.Finding{finding.Warn(finding.AppVersionPrerelease, number(target.AppVersion), object,
			fmt.Sprintf("Chart %s carries operator %s, which is a pre-release.", target.Number, target.AppVersion),
			"Wait for a chart with a stable operator, or add this version to skip.")}
	}
	return nil
}
