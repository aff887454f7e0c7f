package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/finding"
	"belay/internal/kube"
)

var errNotKept = errors.New("the CRD's schema or a webhook drops what was written")

// repair is the work on one object, across the attempts that it may take.
type repair struct {
	*restorer
	kind   *savedKind
	before *unstructured.Unstructured

	// live is nil if the object is gone.
	live     *unstructured.Unstructured
	wrote    bool
	restored []string
	mended   mending
	// left holds the paths that differ still, by verdict.
	left map[verdict][]string
}

func (r *restorer) restoreInPlace(ctx context.Context, kind *savedKind, body json.RawMessage) error {
	if _, same := r.live[fingerprintOf(body)]; same {
		r.count(&r.report.Untouched)
		return nil
	}
	before, err := decodeObject(body)
	if err != nil {
		return err
	}
	p, ref := &repair{restorer: r, kind: kind, before: before}, kube.RefOf(before)
	if !kind.absent {
		lagging := func(err error) bool { return errors.Is(err, errNotKept) || apierrors.IsInvalid(err) }
		err = r.outlastLag(ctx, lagging, func() error { return r.client.Settle(ctx, p.attempt) })
	}
	switch {
	case apierrors.IsNotFound(err):
		p.gone()
	case err != nil:
		return r.refused(kind, ref, err)
	case p.live == nil:
		p.gone()
	case p.live.GetAnnotations()[restoredFromAnnotation] == string(before.GetUID()):
		r.bringBack(before)
	case p.live.GetUID() != before.GetUID():
		r.count(&r.report.Deleted)
		r.note(finding.ObjectsReplaced, kind.name, ref.String())
	default:
		p.survived()
	}
	return nil
}

func (p *repair) attempt(ctx context.Context) (err error) {
	api := p.kind.api(p.client, p.before.GetNamespace())
	if p.live, err = api.Find(ctx, p.before.GetName()); err != nil || p.live == nil || p.live.GetUID() != p.before.GetUID() {
		return err
	}
	if p.options.Scope == DeletedOnly {
		return nil
	}
	m := merger{
		evidence:     gather(p.before, p.live, p.receipt.TakenAt, p.options.Ended),
		keepDefaults: p.options.Scope == ValuesOnly, mended: p.mended,
	}
	wanted := m.merge(p.before, p.live, p.kind.target)
	p.left, p.mended = m.paths, m.mended
	if !reflect.DeepEqual(wanted.Object, p.live.Object) {
		p.wrote, p.restored = true, append(p.restored, m.paths[byUpgrade]...)
		if p.live, err = p.write(ctx, wanted); err != nil {
			return err
		}
		// The reply is judged by the evidence from before the write, which has left traces of its own.
		if m.merge(p.before, p.live, p.kind.target); len(m.paths[byUpgrade]) > 0 {
			return fmt.Errorf("%w at %s", errNotKept, strings.Join(slices.Sorted(slices.Values(m.paths[byUpgrade])), ", "))
		}
	}
	if !p.wrote {
		return nil
	}
	changed, err := handBack(p.before, p.live, p.mended)
	if changed {
		_, err = api.Update(ctx, p.live.GetName(), p.live, kube.Write{})
	}
	return err
}

// write sends the status first, so that an operator which sees the restored spec finds the status that belongs to it.
func (p *repair) write(ctx context.Context, wanted *unstructured.Unstructured) (live *unstructured.Unstructured, err error) {
	api, live := p.kind.api(p.client, wanted.GetNamespace()), p.live
	rest := maps.Clone(wanted.Object)
	if p.kind.statusSubresource && !reflect.DeepEqual(wanted.Object["status"], live.Object["status"]) {
		rest["status"] = live.Object["status"]
		if rest["status"] == nil {
			delete(rest, "status")
		}
		statusOnly := reflect.DeepEqual(rest, live.Object)
		if live, err = api.Update(ctx, wanted.GetName(), wanted, kube.Write{Subresource: "status"}); err != nil || statusOnly {
			return live, err
		}
		wanted.SetResourceVersion(live.GetResourceVersion())
		wanted.SetManagedFields(live.GetManagedFields())
	}
	return api.Update(ctx, wanted.GetName(), wanted, kube.Write{})
}

func (p *repair) survived() {
	ref := kube.RefOf(p.before)
	p.notePaths(finding.ValuesRestored, p.kind.name, ref, p.restored)
	p.notePaths(finding.ValuesUndecided, p.kind.name, ref, p.left[undecided])
	p.notePaths(finding.ValuesSuperseded, p.kind.name, ref, p.left[superseded])
	switch {
	case p.live.GetDeletionTimestamp() != nil && p.before.GetDeletionTimestamp() == nil:
		p.staysDeleted(p.kind, ref.String()+" (still finalizing)")
	case p.wrote:
		p.count(&p.report.Restored)
	default:
		p.count(&p.report.Untouched)
	}
}

func (p *repair) gone() {
	switch {
	case p.before.GetDeletionTimestamp() != nil:
		// Its deletion began before the backup.
		p.count(&p.report.Deleted)
	case p.options.Recreate || p.kind.remade:
		p.bringBack(p.before)
	default:
		p.staysDeleted(p.kind, kube.RefOf(p.before).String())
	}
}

func (r *restorer) staysDeleted(kind *savedKind, example string) {
	r.count(&r.report.Deleted)
	r.note(finding.ObjectsDeleted, kind.name, example)
}
