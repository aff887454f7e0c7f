package finding

// Findings about the choice of a version.
const (
	// VersionDowngrade blocks a target that is older than the installed version.
	VersionDowngrade Kind = "version-downgrade"
	// AppVersionDowngrade blocks a chart that carries an older operator than the installed one.
	AppVersionDowngrade Kind = "app-version-downgrade"
	// AppVersionPrerelease warns that a stable chart carries a pre-release of the operator.
	AppVersionPrerelease Kind = "app-version-prerelease"
	// MinorSkipped warns that an upgrade jumps over a minor version.
	MinorSkipped Kind = "minor-skipped"
	// StopSkipped blocks an exact version that lies beyond one of the profile's required stops.
	StopSkipped Kind = "stop-skipped"
	// VersionHeld warns that an exact version is one that the profile skips, or is younger than its minimum age.
	VersionHeld Kind = "version-held"
)
