package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	firstPageSize = 20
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
		// Finding where items begin and end is several times faster than decoding the page, and many callers only copy them.
		page := gjson.ParseBytes(body).Map()
		if !page["metadata"].IsObject() {
			return "", fmt.Errorf("the reply to listing %s is not a whole list", a.resource.Resource)
		}
		kind := metav1.TypeMeta{APIVersion: strings.Clone(page["apiVersion"].Str), Kind: strings.Clone(strings.TrimSuffix(page["kind"].Str, "List"))}
		resourceVersion = cmp.Or(resourceVersion, strings.Clone(page["metadata"].Get("resourceVersion").Str))
		items := page["items"].Array()
		for _, item := range items {
			if err := visit(json.RawMessage(item.Raw), kind); err != nil {
				return "", err
			}
		}
		token := page["metadata"].Get("continue").Str
		if token == "" {
			return resourceVersion, nil
		}
		query.Set("continue", strings.Clone(token))
		limit = max(1, min(maxPageSize, pageBytes*max(1, len(items))/len(body)))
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
