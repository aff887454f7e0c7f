package crd

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
)

const (
	bookmarkAnnotation = "belay/rewritten-up-to"
	bookmarkInterval   = 3 * time.Second
	// workPerSave keeps saving to a small share of the time, since the API server can take seconds over a large CRD.
	workPerSave = 30
)

// bookmark notes on a CRD how far a rewrite has come, in the order in which objects are listed.
// It counts only while the CRD's spec is the one that it was made under.
type bookmark struct {
	crd, prefix string
	resumeAfter string
	present     bool
	next        time.Time
}

func bookmarkOf(def *CRD) bookmark {
	b := bookmark{crd: def.Name, prefix: fmt.Sprintf("%s %d ", def.UID, def.Generation), next: time.Now().Add(bookmarkInterval)}
	var text string
	text, b.present = def.Annotations[bookmarkAnnotation]
	if key, valid := strings.CutPrefix(text, b.prefix); valid {
		b.resumeAfter = key
	}
	return b
}

func (b *bookmark) covers(object *header) bool { return keyOf(object) <= b.resumeAfter }

func (b *bookmark) due() bool { return time.Now().After(b.next) }

func (b *bookmark) save(ctx context.Context, s *session, last *header) error {
	b.present = true
	began := time.Now()
	err := b.set(ctx, s, new(b.prefix+keyOf(last)))
	b.next = time.Now().Add(max(bookmarkInterval, workPerSave*time.Since(began)))
	return err
}

func (b *bookmark) clear(ctx context.Context, s *session) error {
	if !b.present {
		return nil
	}
	return b.set(ctx, s, nil)
}

func (b *bookmark) set(ctx context.Context, s *session, text *string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, bookmarkAnnotation, mustJSON(text))
	return s.client.Settle(ctx, func(ctx context.Context) error {
		_, err := kube.For[header](s.client, kube.CRDs, "").Patch(ctx, b.crd, types.MergePatchType, patch, kube.Write{})
		return err
	})
}

func keyOf(object *header) string { return path.Join(object.Namespace, object.Name) }
