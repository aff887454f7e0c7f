// Package snapshot takes backups of a release and its custom resources, and puts back what an upgrade destroyed.
package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Receipt describes a backup that has been read back whole. It holds nothing secret.
type Receipt struct {
	Name     string    `json:"name"`
	Location string    `json:"location"`
	Format   int       `json:"format"`
	TakenAt  time.Time `json:"takenAt"`
	// SHA256 and Bytes are of the stored bytes, after compression and encryption.
	SHA256    string `json:"sha256"`
	Bytes     int64  `json:"bytes"`
	Encrypted bool   `json:"encrypted"`
	Counts    Counts `json:"counts"`
}

// Counts says how many entries of each section a backup has.
type Counts struct {
	ReleaseObjects int `json:"releaseObjects"`
	CRDs           int `json:"crds"`
	Resources      int `json:"customResources"`
	Dependants     int `json:"dependantLinks"`
}

// Verify reads the whole backup, and fails unless it is the very one that the receipt describes.
func Verify(ctx context.Context, store Store, receipt Receipt) error {
	return read(ctx, store, receipt, skipEntry)
}

// Delete removes a backup. One that is already gone is no error.
func Delete(ctx context.Context, store Store, receipt Receipt) error {
	if err := checkName(receipt.Name); err != nil {
		return err
	}
	if err := store.remove(ctx, receipt.Name); err != nil {
		return fmt.Errorf("deleting the backup in %s: %w", store.location(receipt.Name), err)
	}
	return nil
}

// ReleaseObjects returns those of Spec.Objects that existed, as they were, in no particular order.
func ReleaseObjects(ctx context.Context, store Store, receipt Receipt) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	err := read(ctx, store, receipt, func(s section, body json.RawMessage) error {
		if s != sectionRelease {
			return nil
		}
		object, err := decodeObject(body)
		objects = append(objects, object)
		return err
	})
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// read visits entries before the checksum is known, so a caller that acts on them must Verify first.
func read(ctx context.Context, store Store, receipt Receipt, visit visitor) error {
	if err := checkName(receipt.Name); err != nil {
		return err
	}
	if err := checkFormat(receipt.Format); err != nil {
		return err
	}
	_, found, err := scan(ctx, store, receipt.Name, visit)
	if err == nil && found.SHA256 != receipt.SHA256 {
		return fmt.Errorf("the backup in %s is not the one that was taken: its SHA-256 is %s, not %s", found.Location, found.SHA256, receipt.SHA256)
	}
	return err
}

func decodeObject(body json.RawMessage) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(body)
}
