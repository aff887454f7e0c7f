package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"belay/internal/progress"
)

const (
	firstPageSize = 20
	maxPageSize   = 2000
	pageBytes     = 4 << 20
	// pageTime bounds the server's work where the reply does not show it: the metadata alone of large objects.
	pageTime = 2 * time.Second
	// slowPageSize is a floor under that, since a slow server is no faster with smaller pages.
	slowPageSize = 100
)

// Selection narrows a list or a watch.
type Selection struct {
	Labels string
	Fields string
}

// Named selects one object by name.
func Named(name string) Selection { return Selection{Fields: "metadata.name=" + name} }

func (s Selection) query() url.Values {
	query := url.Values{}
	if s.Labels != "" {
		query.Set("labelSelector", s.Labels)
	}
	if s.Fields != "" {
		query.Set("fieldSelector", s.Fields)
	}
	return query
}

// Metered returns an API whose long lists log their progress, and the time left, under that name.
func (a API[T]) Metered(task string) API[T] {
	a.task = task
	return a
}

// List returns every selected object. Use Each where there may be many.
func (a API[T]) List(ctx context.Context, s Selection) ([]*T, error) {
	var all []*T
	err := a.Each(ctx, s, func(object *T) error {
		all = append(all, object)
		return nil
	})
	return all, err
}

// Each visits every selected object, holding two pages at a time, sized by the objects seen so far.
// If the list's token expires it goes on from the same key, so no object that existed throughout is missed.
func (a API[T]) Each(ctx context.Context, s Selection, visit func(*T) error) error {
	_, err := a.pages(ctx, s, func(item json.RawMessage, kind metav1.TypeMeta) error {
		object, err := decode[T](item, kind)
		if err != nil {
			return err
		}
		return visit(object)
	})
	return err
}

// page is one reply to a list. Its strings share the memory of the whole reply.
type page struct {
	kind                   metav1.TypeMeta
	resourceVersion, token string
	items                  []gjson.Result
	bytes                  int
	// remaining counts the items after this page. The server gives it only for a list with no selector.
	remaining int64
	took      time.Duration
}

// nextLimit expects the next objects to be like these.
func (p page) nextLimit() int {
	items := max(1, len(p.items))
	inTime := max(slowPageSize, int(pageTime*time.Duration(items)/max(1, p.took)))
	return max(1, min(maxPageSize, pageBytes*items/p.bytes, inTime))
}

// pages asks for the next page before it visits one, so that the API server and the visitor work at the same time.
func (a API[T]) pages(ctx context.Context, s Selection, visit func(json.RawMessage, metav1.TypeMeta) error) (resourceVersion string, err error) {
	var fetching errgroup.Group
	defer func() { _ = fetching.Wait() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	next, err := a.page(ctx, s, "", firstPageSize)
	meter := progress.Start(a.task, int64(len(next.items))+next.remaining)
	for resourceVersion = strings.Clone(next.resourceVersion); err == nil; err = fetching.Wait() {
		current := next
		if current.token != "" {
			fetching.Go(func() (err error) {
				next, err = a.page(ctx, s, current.token, current.nextLimit())
				return err
			})
		}
		for _, item := range current.items {
			if err := visit(json.RawMessage(item.Raw), current.kind); err != nil {
				return "", err
			}
		}
		if a.task != "" {
			meter.Add(int64(len(current.items)))
		}
		if current.token == "" {
			return resourceVersion, nil
		}
	}
	return "", err
}

func (a API[T]) page(ctx context.Context, s Selection, token string, limit int) (page, error) {
	query := s.query()
	query.Set("limit", strconv.Itoa(limit))
	if token != "" {
		query.Set("continue", token)
	}
	began := time.Now()
	body, err := a.client.Do(ctx, Request{Path: a.Path(), Query: query, Accept: a.accept("PartialObjectMetadataList")})
	if fresh := freshToken(err); fresh != "" {
		return a.page(ctx, s, fresh, limit)
	}
	if err != nil {
		return page{}, err
	}
	// Finding where items begin and end is several times faster than decoding the page, and many callers only copy them.
	list := gjson.ParseBytes(body).Map()
	if !list["metadata"].IsObject() {
		return page{}, fmt.Errorf("the reply to listing %s is not a whole list", a.resource.Resource)
	}
	return page{
		kind:            metav1.TypeMeta{APIVersion: strings.Clone(list["apiVersion"].Str), Kind: strings.Clone(strings.TrimSuffix(list["kind"].Str, "List"))},
		resourceVersion: list["metadata"].Get("resourceVersion").Str, token: list["metadata"].Get("continue").Str,
		items: list["items"].Array(), bytes: len(body), remaining: list["metadata"].Get("remainingItemCount").Int(), took: time.Since(began),
	}, nil
}

// decode also fills in the kind, which the items of built-in lists lack.
func decode[T any](item json.RawMessage, kind metav1.TypeMeta) (*T, error) {
	object := new(T)
	switch target := any(object).(type) {
	case *json.RawMessage:
		*target = item
		return object, nil
	case *unstructured.Unstructured:
		err := kjson.Unmarshal(item, &target.Object)
		if err == nil && target.GetKind() == "" {
			target.SetGroupVersionKind(kind.GroupVersionKind())
		}
		return object, err
	default:
		return object, kjson.Unmarshal(item, object)
	}
}

// freshToken returns the token that the server offers in place of an expired one.
func freshToken(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return status.ErrStatus.Continue
	}
	return ""
}
