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
