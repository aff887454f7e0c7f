package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	firstPageSize = 50
	maxPageSize   = 2000
	pageBytes     = 8 << 20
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

// List returns every selected object. Use Each where there may be many.
func (a API[T]) List(ctx context.Context, s Selection) ([]*T, error) {
	var all []*T
	err := a.Each(ctx, s, func(object *T) error {
		all = append(all, object)
		return nil
	})
	return all, err
}

// Each visits every selected object, holding one page at a time, sized by the objects seen so far.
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

func (a API[T]) pages(ctx context.Context, s Selection, visit func(json.RawMessage, metav1.TypeMeta) error) (resourceVersion string, err error) {
	query := s.query()
	for limit := firstPageSize; ; {
		query.Set("limit", strconv.Itoa(limit))
		body, err := a.client.Do(ctx, Request{Path: a.Path(), Query: query, Accept: a.accept("PartialObjectMetadataList")})
		if token := freshToken(err); token != "" {
			query.Set("continue", token)
			continue
		}
		if err != nil {
			return "", err
		}
		var page struct {
			metav1.TypeMeta
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return "", err
		}
		page.Kind = strings.TrimSuffix(page.Kind, "List")
		resourceVersion = cmp.Or(resourceVersion, page.Metadata.ResourceVersion)
		for _, item := range page.Items {
			if err := visit(item, page.TypeMeta); err != nil {
				return "", err
			}
		}
		if page.Metadata.Continue == "" {
			return resourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
		limit = max(1, min(maxPageSize, pageBytes*max(1, len(page.Items))/len(body)))
	}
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
