package snapshot

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
	"belay/internal/progress"
)

// SilentChanges calls found, one at a time, for each object of the named CRDs whose content is not the backup's although
// nobody has edited it. Every edit makes a new generation, so such a change came from a schema or a conversion.
// The status is left out of both objects. It writes nothing.
func SilentChanges(ctx context.Context, c *kube.Client, store Store, receipt Receipt, crds []string, found func(crd string, before, now *unstructured.Unstructured) error) error {
	definitions, err := readDefinitions(ctx, store, receipt)
	if err != nil {
		return err
	}
	definitions = filter(definitions, func(d definition) bool { return slices.Contains(crds, d.name) })
	var mu sync.Mutex
	contents := map[fingerprint]fingerprint{}
	err = eachLive(ctx, c, defaultConcurrency, "Reading custom resources", definitions, func(object json.RawMessage) error {
		generation, content := generationOf(object), contentOf(object)
		mu.Lock()
		defer mu.Unlock()
		contents[generation] = content
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	kinds := map[schema.GroupKind]definition{}
	for _, d := range definitions {
		kinds[d.groupKind()] = d
	}
	meter := progress.Start("Comparing custom resources with the backup", int64(receipt.Counts.Resources))
	return eachEntry(ctx, store, receipt, sectionResource, defaultConcurrency, func(ctx context.Context, body json.RawMessage) error {
		defer meter.Add(1)
		if content, unedited := contents[generationOf(body)]; !unedited || content == contentOf(body) {
			return nil
		}
		before, err := decodeObject(body)
		if err != nil {
			return err
		}
		d := kinds[before.GroupVersionKind().GroupKind()]
		now, err := kube.For[unstructured.Unstructured](c, d.resource, before.GetNamespace()).Find(ctx, before.GetName())
		if err != nil || now == nil || now.GetUID() != before.GetUID() || now.GetGeneration() != before.GetGeneration() {
			return err
		}
		delete(before.Object, "status")
		delete(now.Object, "status")
		mu.Lock()
		defer mu.Unlock()
		return found(d.name, before, now)
	})
}
