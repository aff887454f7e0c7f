package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay/internal/kube"
	"belay/internal/progress"
)

// Lists share a budget of bytes, so that many short ones run at once and only two long ones.
const (
	// longList is about a page, which is as much as a list of any length takes at a time.
	longList   = 4 << 20
	listBudget = 2 * longList
	// shortList is the least that a list counts for, since its first object need not be typical.
	shortList = listBudget / 16
)

// eachLive visits, concurrently, the live objects of the kinds that have a served version, and reports its progress.
// A kind that the API server does not find stops no other, and is the error if there is no worse one.
func eachLive(ctx context.Context, c *kube.Client, concurrency int, task string, kinds []definition, visit func(json.RawMessage) error) error {
	kinds = filter(kinds, func(d definition) bool { return d.resource.Version != "" })
	if len(kinds) == 1 {
		// A list that shares nothing needs no measuring, and knows its own length.
		return kinds[0].each(ctx, kinds[0].raw(c).Metered(task), visit)
	}
	sizes, total := measure(ctx, c, concurrency, kinds)
	meter, budget := progress.Start(task, total), semaphore.NewWeighted(listBudget)
	var notFound error
	var once sync.Once
	group, ctx := limited(ctx, concurrency)
	for i, d := range kinds {
		group.Go(func() error {
			if err := budget.Acquire(ctx, sizes[i].bytes); err != nil {
				return err
			}
			defer budget.Release(sizes[i].bytes)
			err := d.each(ctx, d.raw(c), func(object json.RawMessage) error {
				meter.Add(1)
				return visit(object)
			})
			if !apierrors.IsNotFound(err) {
				return err
			}
			once.Do(func() { notFound = err })
			return nil
		})
	}
	err := group.Wait()
	return cmp.Or(err, notFound)
}

func (d definition) raw(c *kube.Client) kube.API[json.RawMessage] {
	return kube.For[json.RawMessage](c, d.resource, "")
}

func (d definition) each(ctx context.Context, api kube.API[json.RawMessage], visit func(json.RawMessage) error) error {
	if err := api.Each(ctx, kube.Selection{}, func(object *json.RawMessage) error { return visit(*object) }); err != nil {
		return fmt.Errorf("listing %s in %s: %w", d.name, d.resource.Version, err)
	}
	return nil
}

// listSize is an estimate of a list's length, and of its share of the budget.
type listSize struct{ objects, bytes int64 }

// measure asks for each kind's first object. It leaves faults for the list itself to outlast or report.
func measure(ctx context.Context, c *kube.Client, concurrency int, kinds []definition) (sizes []listSize, objects int64) {
	sizes = make([]listSize, len(kinds))
	group, ctx := limited(ctx, concurrency)
	for i, d := range kinds {
		group.Go(func() error {
			page, _ := c.WithPatience(0).Do(ctx, kube.Request{Path: d.raw(c).Path(), Query: url.Values{"limit": {"1"}}})
			sizes[i] = sizeOf(page)
			return nil
		})
	}
	_ = group.Wait()
	for _, size := range sizes {
		objects += size.objects
	}
	return sizes, objects
}

// sizeOf takes a list for a long one unless its first page shows otherwise.
func sizeOf(firstPage []byte) listSize {
	metadata := gjson.GetBytes(firstPage, "metadata")
	remaining := metadata.Get("remainingItemCount")
	objects := gjson.GetBytes(firstPage, "items.#").Int() + remaining.Int()
	if !metadata.Exists() || metadata.Get("continue").Str != "" && !remaining.Exists() {
		return listSize{objects: objects, bytes: longList}
	}
	return listSize{objects: objects, bytes: min(max(objects*int64(len(firstPage)), shortList), longList)}
}
