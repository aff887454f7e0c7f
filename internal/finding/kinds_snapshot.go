package finding

const (
	// ValuesRestored lists values that the upgrade destroyed and rollback put back from the backup.
	ValuesRestored Kind = "values-restored"
	// ValuesUndecided lists values that differ from the backup, where the cluster does not show whether a user or the upgrade changed them. The live values stay.
	ValuesUndecided Kind = "values-undecided"
	// ValuesSuperseded lists values that the operator maintains, such as status, and has changed since the backup. The live values stay.
	ValuesSuperseded Kind = "values-superseded"
	// ObjectsDeleted lists custom resources that were deleted since the backup and not re-created.
	ObjectsDeleted Kind = "objects-deleted"
	// ObjectsReplaced lists custom resources whose names now belong to other objects, which rollback leaves alone.
	ObjectsReplaced Kind = "objects-replaced"
	// ObjectsRecreated lists custom resources and CRDs that were made again from the backup, with new UIDs.
	ObjectsRecreated Kind = "objects-recreated"
	// OwnerGone lists re-created objects whose owner no longer exists. The reference is left out, or the garbage collector would take them.
	OwnerGone Kind = "owner-gone"
	// DependantsGone lists objects that were deleted along with a custom resource that has been re-created. The backup does not hold them.
	DependantsGone Kind = "dependants-gone"
	// DependantsUnchecked lists resources that could not be searched for references to re-created owners.
	DependantsUnchecked Kind = "dependants-unchecked"
	// RestoreRefused lists objects that the API server would not take back. Rollback fails after restoring all others.
	RestoreRefused Kind = "restore-refused"
)
