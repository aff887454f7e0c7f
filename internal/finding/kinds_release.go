package finding

// Findings about the release, its values, and its objects other than CRDs.
const (
	// ChartRenamed blocks when the target chart has another name than the installed one. Accept it for a real rename.
	ChartRenamed Kind = "chart-renamed"
	// ReleasePending blocks while another Helm operation may be alive. One that has been pending for 15 minutes is taken for dead, and marked failed.
	ReleasePending Kind = "release-pending"
	// NoDeployedRevision blocks when the history holds no revision that is known to have worked.
	NoDeployedRevision Kind = "no-deployed-revision"
	// UnsettledRun blocks when an earlier run is unfinished and cannot be rolled back. Accept it to go on from the cluster as it is.
	UnsettledRun Kind = "unsettled-run"
	// PlanNotApproved blocks a plan that is not the one that was approved.
	PlanNotApproved Kind = "plan-not-approved"
	// RecordRefused blocks when the new revision cannot be stored, most often because it passes a Secret's 1 MiB.
	RecordRefused Kind = "record-refused"
	// ManagedElsewhere blocks when Flux, Argo CD, OLM or another controller owns the install and would undo the upgrade.
	ManagedElsewhere Kind = "managed-elsewhere"
	// OwnedByAnotherRelease blocks when the target has an object that another release has claimed. For a CRD in crds/ it warns, and the CRD is left alone.
	OwnedByAnotherRelease Kind = "owned-by-another-release"
	// ObjectAdopted warns that an existing object joins the release, and blocks if that would overwrite its data.
	ObjectAdopted Kind = "object-adopted"
	// ObjectRemoved says that an object leaves the release and is deleted.
	ObjectRemoved Kind = "object-removed"
	// DataRemoved blocks when a Namespace, volume, Secret, custom resource, or a ConfigMap that others have written to, leaves the release or is replaced as a hook. If accepted, it is deleted: at promotion, or when the hook runs.
	DataRemoved Kind = "data-removed"
	// LeftInPlace says that an object is no longer part of the release and is not deleted.
	LeftInPlace Kind = "left-in-place"
	// EditKept says that a change which someone made to a live object stays.
	EditKept Kind = "edit-kept"
	// EditOverwritten warns that the target changes a field that was edited by hand.
	EditOverwritten Kind = "edit-overwritten"
	// FieldConflict blocks when the target changes a field that another controller has taken over under server-side apply.
	FieldConflict Kind = "field-conflict"
	// ImmutableField blocks when the target changes a field that cannot change. If accepted, an object that holds no data is deleted and made again.
	ImmutableField Kind = "immutable-field"
	// PermissionMissing blocks when Belay's account may not make one of the writes.
	PermissionMissing Kind = "permission-missing"
	// WriteRefused blocks when the API server refuses the dry run of a write.
	WriteRefused Kind = "write-refused"
	// WriteUnchecked names the writes that could not be dry-run. It warns if a webhook stood in the way or the plan is read-only.
	WriteUnchecked Kind = "write-unchecked"
	// WrittenLate warns that configuration could be written only after the pods had rolled.
	WrittenLate Kind = "written-late"
	// KindNotServed blocks when the target has an object in an API version that the cluster will not serve.
	KindNotServed Kind = "kind-not-served"
	// APIRemapped says that the installed manifest names an API that is gone, and how Belay reads it.
	APIRemapped Kind = "api-remapped"
	// ReleaseStranded blocks when another Helm release names an API version that this upgrade stops serving.
	ReleaseStranded Kind = "release-stranded"
	// PolicyGuardsCRDs warns that the target adds an admission policy over CRDs, which may refuse the way back until Belay removes it.
	PolicyGuardsCRDs Kind = "policy-guards-crds"
	// ChartHook names a hook of the chart that will run. A rollback does not undo what it does.
	ChartHook Kind = "chart-hook"
	// ImageMissing blocks when the registry lacks an image of the target, or one that a rollback would need. It only warns about the latter if a node can still run it.
	ImageMissing Kind = "image-missing"
	// ImageUnchanged warns that the application's version changes while no image does, usually because a value pins the tag.
	ImageUnchanged Kind = "image-unchanged"
	// ValueIgnored blocks when the target no longer reads a value that shaped the installed release, and warns about a profile's or a subchart's value that nothing reads.
	ValueIgnored Kind = "value-ignored"
	// ValuesRefused blocks when the target chart does not render with the release's values.
	ValuesRefused Kind = "values-refused"
	// SecretRegenerated blocks when the chart would replace a generated credential. For TLS material it warns.
	SecretRegenerated Kind = "secret-regenerated"
	// PostRendered blocks when the installed manifest has patches that the chart does not make, and the upgrade would drop them. It warns where the chart's output depends on the cluster.
	PostRendered Kind = "post-rendered"
	// RollbackHookFailed stops a rollback whose hook has failed. Accept it to go on without the rest of that phase's hooks.
	RollbackHookFailed Kind = "rollback-hook-failed"
	// ValuesChangedSince blocks undoing a run when the release's values have been changed after it, since going back drops those changes.
	ValuesChangedSince Kind = "values-changed-since"
	// InventoryUnknown warns that the installed version's manifests could not be had, so objects that the target drops stay.
	InventoryUnknown Kind = "inventory-unknown"
)
