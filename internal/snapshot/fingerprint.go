package snapshot

import (
	"crypto/sha256"
	"encoding/json"
	"io"
	"slices"

	"github.com/tidwall/gjson"
)

// fingerprint stands for a part of an object, so that a whole list can be remembered.
// The API server sorts keys, so equal content is equal text.
type fingerprint [16]byte

// fingerprintOf covers an object's identity and content, but not what a storage migration changes.
func fingerprintOf(object json.RawMessage) fingerprint {
	hash, fields := sha256.New(), gjson.ParseBytes(object)
	writeFields(hash, fields, "metadata")
	writeFields(hash, fields.Get("metadata"), "resourceVersion", "managedFields")
	return fingerprint(hash.Sum(nil))
}

// generationOf covers an object's identity, and how often it has been edited.
func generationOf(object json.RawMessage) fingerprint {
	sum := sha256.Sum256([]byte(gjson.GetBytes(object, "metadata.[uid,generation]").Raw))
	return fingerprint(sum[:])
}

// contentOf covers what a generation counts.
func contentOf(object json.RawMessage) fingerprint {
	hash := sha256.New()
	writeFields(hash, gjson.ParseBytes(object), "metadata", "status")
	return fingerprint(hash.Sum(nil))
}

func writeFields(hash io.Writer, fields gjson.Result, except ...string) {
	for key, field := range fields.ForEach {
		if !slices.Contains(except, key.Str) {
			_, _ = io.WriteString(hash, key.Raw)
			_, _ = io.WriteString(hash, field.Raw)
		}
	}
}
