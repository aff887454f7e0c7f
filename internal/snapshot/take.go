package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/fault"
	"belay/internal/kube"
)

const (
	defaultConcurrency = 16
	// maxCRDReads bounds memory, since a CRD can have a MiB of schemas.
	maxCRDReads = 8
	// canaryLabel marks the throw-away objects of Belay's own checks, which are left out.
	canaryLabel = "belay/canary"
)

// Spec says what to back up.
type Spec struct {
	// Name is unique in the store: a DNS label of at most maxNameLength characters.
	Name string
	// CRDs must exist. They are saved with all their custom resources.
	CRDs []string
	// Objects are the release's live objects and Helm's record. Absent ones are skipped.
	Objects     []kube.Ref
	Concurrency int
}

// Take writes a backup and reads it back. A whole backup of that name is never replaced, since it may be
// the only way back: Take returns its receipt. Past the size limit of Secrets the error matches fault.ErrBlocked.
func Take(ctx context.Context, c *kube.Client, store Store, spec Spec) (Receipt, error) {
	if err := checkName(spec.Name); err != nil {
		return Receipt{}, err
	}
	spec.CRDs = slices.Compact(slices.Sorted(slices.Values(spec.CRDs)))
	switch earlier, receipt, err := scan(ctx, store, spec.Name, skipEntry); {
	case err == nil && !slices.Equal(earlier.CRDs, spec.CRDs):
		return Receipt{}, fault.BadInput("the backup in %s already exists, and holds other CRDs: use a new run ID", receipt.Location)
	case err == nil:
		slog.Info("The backup in " + receipt.Location + " is already complete.")
		return receipt, nil
	case !errors.Is(err, errNotFound):
		return Receipt{}, err
	}

	h := header{Format: Format, Name: spec.Name, TakenAt: time.Now().UTC(), CRDs: spec.CRDs}
	written, err := store.save(ctx, spec.Name, func(to io.Writer) error {
		return encode(to, h, func(e *encoder) error { return collector{client: c, spec: spec, out: e}.collect(ctx) })
	})
	if err != nil {
		return Receipt{}, fmt.Errorf("taking the backup for %s: %w", store.location(spec.Name), err)
	}
	_, receipt, err := scan(ctx, store, spec.Name, skipEntry)
	if err == nil && receipt.SHA256 != written {
		err = fmt.Errorf("%s holds other bytes than were written", receipt.Location)
	}
	if err != nil {
		return Receipt{}, errors.Join(fmt.Errorf("reading back: %w", err), store.remove(ctx, spec.Name))
	}
	return receipt, nil
}

type collector struct {
	client *kube.Client
	spec   Spec
	out    *encoder
}

func (c collector) collect(ctx context.Context) error {
	var definitions []definition
	group, groupCtx := limited(ctx, c.spec.Concurrency)
	group.Go(func() (err error) {
		definitions, err = c.crds(groupCtx)
		return err
	})
	for _, ref := range c.spec.Objects {
		group.Go(func() error { return c.releaseObject(groupCtx, ref) })
	}
	if err := group.Wait(); err != nil || len(definitions) == 0 {
		return err
	}
	group, groupCtx = limited(ctx, c.spec.Concurrency)
	group.Go(func() error { return c.resources(groupCtx, definitions) })
	group.Go(func() error { return c.dependants(groupCtx, definitions) })
	return group.Wait()
}

func (c collector) releaseObject(ctx context.Context, ref kube.Ref) error {
	object, err := c.client.Find(ctx, ref)
	if err != nil {
		return fmt.Errorf("reading %s: %w", ref, err)
	}
	if object == nil {
		return nil
	}
	return marshalEntry(c.out, sectionRelease, object.Object)
}

func (c collector) crds(ctx context.Context) ([]definition, error) {
	definitions := make([]definition, len(c.spec.CRDs))
	group, ctx := limited(ctx, atMost(maxCRDReads, c.spec.Concurrency))
	for i, name := range c.spec.CRDs {
		group.Go(func() (err error) {
			definitions[i], err = c.crd(ctx, name)
			return err
		})
	}
	return definitions, group.Wait()
}

func (c collector) crd(ctx context.Context, name string) (definition, error) {
	body, err := kube.For[json.RawMessage](c.client, kube.CRDs, "").Find(ctx, name)
	if err != nil {
		return definition{}, fmt.Errorf("reading the CRD %s: %w", name, err)
	}
	if body == nil {
		return definition{}, fault.BadInput("there is no CRD named %q", name)
	}
	d, err := define(*body)
	if err != nil {
		return d, err
	}
	if d.resource.Version == "" {
		slog.Warn("The CRD " + d.name + " serves no version, so its objects cannot be read and are not in the backup.")
	}
	return d, c.out.copyEntry(sectionCRD, bytes.TrimSpace(*body))
}

func (c collector) resources(ctx context.Context, definitions []definition) error {
	return eachLive(ctx, c.client, c.spec.Concurrency, "Backing up custom resources", definitions, func(object json.RawMessage) error {
		if gjson.GetBytes(object, "metadata.labels."+canaryLabel).Exists() {
			return nil
		}
		return c.out.copyEntry(sectionResource, object)
	})
}

// dependants notes who the custom resources own, since deleting an owner erases the reference from those that survive.
func (c collector) dependants(ctx context.Context, definitions []definition) error {
	saved := map[schema.GroupKind]bool{}
	for _, d := range definitions {
		saved[d.groupKind()] = true
	}
	unchecked, err := eachObject(ctx, c.client, c.spec.Concurrency, saved, func(object dependant, _ map[string]string) error {
		object.Owners = ownersOfKinds(object.Owners, saved)
		if len(object.Owners) == 0 {
			return nil
		}
		return marshalEntry(c.out, sectionDependant, object)
	})
	if len(unchecked) > 0 {
		slog.Info(fmt.Sprintf("Could not list %d resources, such as %s, so the backup does not note which of their objects the custom resources own.",
			len(unchecked), strings.Join(unchecked[:min(3, len(unchecked))], ", ")))
	}
	return err
}

func limited(ctx context.Context, concurrency int) (*errgroup.Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(concurrency, defaultConcurrency))
	return group, ctx
}

func atMost(limit, concurrency int) int { return min(limit, cmp.Or(concurrency, defaultConcurrency)) }
