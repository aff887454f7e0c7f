package finding

// What a CRD change does to the objects that exist.
const (
	// ValueLost: live custom resources hold a value that the new schema or storage version would drop.
	ValueLost Kind = "value-lost"
	// DefaultLost: the new schema drops a field in which live objects hold only its default, or null.
	DefaultLost Kind = "default-lost"
	// ValueRetyped: live custom resources hold a value of another type than the new schema's, which the operator could not decode.
	ValueRetyped Kind = "value-retyped"
	// ValueInvalid: live custom resources that are valid today break a rule of the new schema.
	ValueInvalid Kind = "value-invalid"
	// ValueDefaulted: a default that is new, changed or removed alters what the operator reads from live objects.
	ValueDefaulted Kind = "value-defaulted"
	// BundledInvalid: a custom resource that the release itself ships does not fit the release's own CRD.
	BundledInvalid Kind = "bundled-invalid"
	// BundledPruned: a custom resource that the release itself ships sets a field that the release's own CRD lacks.
	BundledPruned Kind = "bundled-pruned"
	// VersionInUse: field managers write custom resources through a version that will no longer be served.
	VersionInUse Kind = "version-in-use"
	// ObjectsUnreadable: the objects of a CRD cannot be listed, so the change cannot be judged.
	ObjectsUnreadable Kind = "objects-unreadable"
)

// Changing the CRDs themselves.
const (
	// CRDAdded: the release brings a new CRD.
	CRDAdded Kind = "crd-added"
	// CRDChanged: the release changes a CRD.
	CRDChanged Kind = "crd-changed"
	// CRDImmutable: the release changes a CRD's scope or kind, which only deleting it and all its objects could do.
	CRDImmutable Kind = "crd-immutable"
	// CRDRefused: the API server refuses a dry run of a write to a CRD.
	CRDRefused Kind = "crd-refused"
	// CRDTerminating: a CRD is being deleted.
	CRDTerminating Kind = "crd-terminating"
	// CRDOwned: a CRD that would change has owner references, so another controller manages it.
	CRDOwned Kind = "crd-owned"
	// CRDDryRunSkipped: a read-only plan could not send the dry runs of the CRD writes.
	CRDDryRunSkipped Kind = "crd-dry-run-skipped"
	// CRDLeftInPlace: a rollback kept a CRD that the upgrade added, with its objects.
	CRDLeftInPlace Kind = "crd-left-in-place"
	// SchemaKeptWide: a CRD keeps fields that its release does not declare, because objects hold values in them.
	SchemaKeptWide Kind = "schema-kept-wide"
	// LeftInvalid: after a promotion or a rollback, objects hold values that only the other release accepts. They are kept.
	LeftInvalid Kind = "left-invalid"
	// StatusDropped: a rollback removed status fields that only the newer operator knows.
	StatusDropped Kind = "status-dropped"
)

// Converting and rewriting stored objects.
const (
	// StorageMigration: stored objects will be rewritten, because the storage version changes or a version goes away.
	StorageMigration Kind = "storage-migration"
	// ConversionUnreachable: a CRD's conversion webhook names a Service or port that will not exist.
	ConversionUnreachable Kind = "conversion-unreachable"
	// ConversionLossy: a value does not survive the conversion webhook's round trip to the storage version.
	ConversionLossy Kind = "conversion-lossy"
	// ConversionOneWay: the releases share no version and only the new operator can convert, so a promoted upgrade cannot be undone.
	ConversionOneWay Kind = "conversion-one-way"
	// RewriteRefused: admission or validation refuses to store an object again unchanged.
	RewriteRefused Kind = "rewrite-refused"
	// ManagersStale: an object's managedFields name a version that is going away, and the repair was refused.
	ManagersStale Kind = "managers-stale"
)
