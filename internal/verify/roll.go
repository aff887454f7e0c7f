package verify

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
)

// roll is one CRD's part of the census.
type roll struct {
	newest             time.Time
	healthy, unhealthy int
	// others holds every object that is not healthy, and so also those of unknown health.
	others []digestKey
}

func (r *roll) add(resource *customResource) {
	r.newest = latest(r.newest, resource.CreationTimestamp.Time)
	state, _ := healthOf(resource)
	if state == healthy {
		r.healthy++
		return
	}
	if state == unhealthy {
		r.unhealthy++
	}
	r.others = append(r.others, keyOf(string(resource.UID)))
}

// Overheard spares the census the lists that another check makes at the same time. It is safe for concurrent use.
type Overheard struct {
	mu     sync.Mutex
	rolls  map[schema.GroupVersionResource]*roll
	closed chan struct{}
}

// NewOverheard makes the census wait until Close.
func NewOverheard() *Overheard {
	return &Overheard{rolls: map[schema.GroupVersionResource]*roll{}, closed: make(chan struct{})}
}

// Listen runs a list of all of a resource's objects, which must pass each to see. Only a list that succeeds counts.
func (o *Overheard) Listen(resource schema.GroupVersionResource, list func(see func(*unstructured.Unstructured)) error) error {
	heard := &roll{}
	err := list(func(object *unstructured.Unstructured) {
		seen := customResource{Status: object.Object["status"]}
		seen.UID, seen.CreationTimestamp = object.GetUID(), object.GetCreationTimestamp()
		o.mu.Lock()
		defer o.mu.Unlock()
		heard.add(&seen)
	})
	if err == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.rolls[resource] = heard
	}
	return err
}

// Close says that there are no more lists to listen to.
func (o *Overheard) Close() { close(o.closed) }

// callRolls returns each CRD's roll by name, and the errors of those that could not be listed.
func callRolls(ctx context.Context, c *kube.Client, crds []crd, overheard *Overheard) (map[string]*roll, map[string]error) {
	var heard map[schema.GroupVersionResource]*roll
	if overheard != nil {
		select {
		case <-overheard.closed:
			heard = overheard.rolls
		case <-ctx.Done():
		}
	}
	rolls := map[string]*roll{}
	var unheard []crd
	for _, d := range crds {
		if rolls[d.name()] = heard[d.resource(d.served()[0])]; rolls[d.name()] == nil {
			rolls[d.name()], unheard = &roll{}, append(unheard, d)
		}
	}
	return rolls, eachResource(ctx, c, unheard, func(d crd, r *customResource) { rolls[d.name()].add(r) })
}
