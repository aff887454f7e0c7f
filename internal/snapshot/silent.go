package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
)

// SilentChanges calls found, one at a time, for each object of the named CRDs whose content is not the backup's although
// nobody has edited it. Every edit makes a new generation, so such a change came from a schema or a conversion.
// The status is left out of both objects. It writes nothing.
func SilentChanges(ctx context.Context, c *kube.Client, store Store, receipt Receipt, crds []string, found func(crd string, before, now *unstructured.Unstructured) error) error {
	kinds := map[schema.GroupKind]definition{}
	contents := map[string]fingerprint{}
	return read(ctx, store, receipt, func(s section, body json.RawMessage) error {
		switch s {
		case sectionCRD:
			d, err := define(body)
			if err != nil || !slices.Contains(crds, d.name) || d.resource.Version == "" {
				return err
			}
			kinds[d.groupKind()] = d
			err = kube.For[json.RawMessage](c, d.resource, "").Each(ctx, kube.Selection{}, func(object *json.RawMessage) error {
				contents[generationOf(*object)] = contentOf(*object)
				return nil
			})
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("listing %s in %s, the version of the backup: %w", d.name, d.resource.Version, err)
			}
		case sectionResource:
			if content, unedited := contents[generationOf(body)]; unedited && content != contentOf(body) {
				return reportChange(ctx, c, kinds[refOf(body).GroupVersionKind().GroupKind()], body, found)
			}
		}
		return nil
	})
}

func reportChange(ctx context.Context, c *kube.Client, d definition, saved json.RawMessage, found func(string, *unstructured.Unstructured, *unstructured.Unstructured) error) error {
	before, err := decodeObject(saved)
	if err != nil {
		return err
	}
	now, err := kube.For[unstructured.Unstructured](c, d.resource, before.GetNamespace()).Find(ctx, before.GetName())
	if err != nil || now == nil || now.GetUID() != before.GetUID() || now.GetGeneration() != before.GetGeneration() {
		return err
	}
	delete(before.Object, "status")
	delete(now.Object, "status")
	return found(d.name, before, now)
}

func generationOf(object json.RawMessage) string {
	return gjson.GetBytes(object, "metadata.[uid,generation]").Raw
}

// contentOf covers what a generation counts.
func contentOf(object json.RawMessage) fingerprint {
	hash := sha256.New()
	gjson.ParseBytes(object).ForEach(func(key, field gjson.Result) bool {
		if key.Str != "metadata" && key.Str != "status" {
			_, _ = io.WriteString(hash, key.Raw+field.Raw)
		}
		return true
	})
	return fingerprint(hash.Sum(nil))
}
