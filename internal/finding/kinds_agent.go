package finding

// What review finds in the release notes.
const (
	// NoteApplies warns that the notes remove, rename or change something that this cluster uses. For a mere deprecation it informs.
	NoteApplies Kind = "note-applies"
	// NoteAction warns that the notes ask every user to do something for this upgrade.
	NoteAction Kind = "note-action"
	// NotesUntied lists the changes in the notes that name nothing which Belay sees in use.
	NotesUntied Kind = "notes-untied"
	// NotesMissing says which release notes could not be had, and so were not reviewed.
	NotesMissing Kind = "notes-missing"
	// ModelConcern warns of a risk that the profile's model raised, with a quotation that Belay found in the evidence.
	ModelConcern Kind = "model-concern"
	// ModelUnavailable says that the profile's model gave no usable answer, so the result is that of the rules alone.
	ModelUnavailable Kind = "model-unavailable"
	// ReviewFailed warns that an upgrade needed a review, and none came back.
	ReviewFailed Kind = "review-failed"
)
