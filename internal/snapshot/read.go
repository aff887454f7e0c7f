package snapshot

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/kube"
)

// entryBudget bounds the JSON that is being worked on. Decoded, compared and sent, an object takes many times its size.
const entryBudget = 2 << 20

// read visits entries before the checksum is known, so a caller that writes must have read the backup to its end before.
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

// readDefinitions checks the whole backup, and returns its CRDs.
func readDefinitions(ctx context.Context, store Store, receipt Receipt) (definitions []definition, err error) {
	err = read(ctx, store, receipt, func(s section, body json.RawMessage) error {
		if s != sectionCRD {
			return nil
		}
		d, err := define(body)
		definitions = append(definitions, d)
		return err
	})
	return definitions, err
}

// eachEntry streams one section through concurrent calls of act: the larger the entries, the fewer at once.
func eachEntry(ctx context.Context, store Store, receipt Receipt, wanted section, concurrency int, act func(context.Context, json.RawMessage) error) error {
	budget := semaphore.NewWeighted(entryBudget)
	group, groupCtx := limited(ctx, concurrency)
	readErr := read(ctx, store, receipt, func(s section, body json.RawMessage) error {
		if s != wanted {
			return groupCtx.Err()
		}
		share := min(int64(len(body)), entryBudget)
		if err := budget.Acquire(groupCtx, share); err != nil {
			return err
		}
		group.Go(func() error {
			defer budget.Release(share)
			return act(groupCtx, body)
		})
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return readErr
}

func refOf(object json.RawMessage) kube.Ref {
	parts := gjson.GetManyBytes(object, "apiVersion", "kind", "metadata.namespace", "metadata.name")
	return kube.Ref{APIVersion: parts[0].Str, Kind: parts[1].Str, Namespace: parts[2].Str, Name: parts[3].Str}
}

func decodeObject(body json.RawMessage) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(body)
}
