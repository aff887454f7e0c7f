package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/progress"
)

const (
	// foreignPatience is short, because someone else's broken API must not hold up a backup.
	foreignPatience = 2 * time.Second
	// maxSearches bounds memory, since any of the lists can be a long one.
	maxSearches = 4
)

// dependant is an object of any kind, with its owners.
type dependant struct {
	kube.Ref
	Resource string                  `json:"resource"`
	UID      types.UID               `json:"uid"`
	Owners   []metav1.OwnerReference `json:"owners"`
}

func (d dependant) resource() schema.GroupVersionResource {
	return d.GroupVersionKind().GroupVersion().WithResource(d.Resource)
}

// eachObject visits, concurrently, the metadata of every object in the cluster whose kind is not skipped.
// After a broken connection it may visit an object twice. It returns the resources that it could not list.
func eachObject(ctx context.Context, c *kube.Client, concurrency int, skip map[schema.GroupKind]bool,
	visit func(object dependant, annotations map[string]string) error,
) ([]string, error) {
	groups, err := apiGroups(ctx, c)
	if err != nil {
		return nil, err
	}
	s := &search{client: c, skip: skip, visit: visit, meter: progress.Start("Looking for objects that custom resources own", 0)}
	resources := make([][]kube.Resource, len(groups))
	tasks, tasksCtx := limited(ctx, concurrency)
	for i, group := range groups {
		tasks.Go(func() error {
			resources[i] = s.resources(tasksCtx, group)
			return nil
		})
	}
	_ = tasks.Wait()
	tasks, tasksCtx = limited(ctx, atMost(maxSearches, concurrency))
	for _, resource := range slices.Concat(resources...) {
		tasks.Go(func() error { return s.list(tasksCtx, resource) })
	}
	// Once the context has ended every list fails, which says nothing about its resource.
	if err := cmp.Or(tasks.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	slices.Sort(s.unchecked)
	return s.unchecked, nil
}

func apiGroups(ctx context.Context, c *kube.Client) ([]metav1.APIGroup, error) {
	body, err := c.Do(ctx, kube.Request{Path: "/apis"})
	if err != nil {
		return nil, fmt.Errorf("listing API groups: %w", err)
	}
	var list metav1.APIGroupList
	err = json.Unmarshal(body, &list)
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	return append([]metav1.APIGroup{core}, list.Groups...), err
}

type search struct {
	client *kube.Client
	skip   map[schema.GroupKind]bool
	visit  func(dependant, map[string]string) error
	meter  *progress.Meter

	mu        sync.Mutex
	unchecked []string
}

// resources returns each of a group's resources in the first version that serves it.
func (s *search) resources(ctx context.Context, group metav1.APIGroup) (wanted []kube.Resource) {
	// Events are many, a list of ComponentStatuses probes the control plane, and neither has owners.
	done := map[string]bool{"events": true, "componentstatuses": true}
	for _, version := range group.Versions {
		var resources []kube.Resource
		err := s.ask(group.Name, func(c *kube.Client) (err error) {
			resources, err = c.Resources(ctx, schema.GroupVersion{Group: group.Name, Version: version.Version})
			return err
		})
		if err != nil {
			s.miss(path.Join(group.Name, version.Version))
		}
		for _, resource := range resources {
			if done[resource.Resource] || s.skip[schema.GroupKind{Group: group.Name, Kind: resource.Kind}] {
				continue
			}
			done[resource.Resource] = true
			wanted = append(wanted, resource)
		}
	}
	return wanted
}

// list returns only the visitor's errors.
func (s *search) list(ctx context.Context, resource kube.Resource) (visitErr error) {
	apiVersion := resource.GroupVersion().String()
	err := s.ask(resource.Group, func(c *kube.Client) error {
		api := kube.For[metav1.PartialObjectMetadata](c, resource.GroupVersionResource, "")
		return api.Each(ctx, kube.Selection{}, func(object *metav1.PartialObjectMetadata) error {
			s.meter.Add(1)
			visitErr = s.visit(dependant{
				Ref:      kube.Ref{APIVersion: apiVersion, Kind: resource.Kind, Namespace: object.Namespace, Name: object.Name},
				Resource: resource.Resource, UID: object.UID, Owners: object.OwnerReferences,
			}, object.Annotations)
			return visitErr
		})
	})
	// Resources that store nothing, such as TokenReviews, have no list.
	if err != nil && visitErr == nil && !apierrors.IsMethodNotSupported(err) && !apierrors.IsNotFound(err) {
		s.miss(resource.GroupResource().String())
	}
	return visitErr
}

// ask is brief with a group that may be someone else's, as any with a dot in its name, unless the API server itself is away.
func (s *search) ask(group string, read func(*kube.Client) error) error {
	if strings.Contains(group, ".") {
		if err := read(s.client.WithPatience(min(s.client.Patience, foreignPatience))); !kube.Silent(err) {
			return err
		}
	}
	return read(s.client)
}

func (s *search) miss(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unchecked = append(s.unchecked, what)
}

func ownersOfKinds(owners []metav1.OwnerReference, kinds map[schema.GroupKind]bool) []metav1.OwnerReference {
	return slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool {
		return !kinds[schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()]
	})
}
