package finding

// Findings about other operators.
const (
	// DependencyMissing blocks an upgrade when an operator that the profile needs is not installed in the cluster.
	DependencyMissing Kind = "dependency-missing"
	// DependencyVersion blocks an upgrade when an operator that the target needs has a version outside the range. It warns when that version cannot be told.
	DependencyVersion Kind = "dependency-version"
	// DependencyDuplicated blocks a target that brings its own copy of a dependency that is installed already.
	DependencyDuplicated Kind = "dependency-duplicated"
	// DependantBroken blocks a version that lies outside the range that another installed operator needs.
	DependantBroken Kind = "dependant-broken"
	// DependencyCycle blocks the rollout of operators that need each other, and names the circle.
	DependencyCycle Kind = "dependency-cycle"
)
