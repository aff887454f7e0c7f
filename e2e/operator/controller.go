package main

import (
	"context"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

type controller struct {
	cfg     config
	core    kubernetes.Interface
	widgets dynamic.NamespaceableResourceInterface
}

func newController(cfg config, core kubernetes.Interface, custom dynamic.Interface) *controller {
	resource := schema.GroupVersionResource{Group: cfg.group, Version: cfg.apiVersion, Resource: "widgets"}
	return &controller{cfg: cfg, core: core, widgets: custom.Resource(resource)}
}

// run reconciles the Widgets of all namespaces until ctx ends.
func (c *controller) run(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, 3*time.Second))
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(object any) {
		if widget, ok := object.(*unstructured.Unstructured); ok {
			queue.Add(cache.MetaObjectToName(widget).String())
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return c.widgets.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return c.widgets.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }},
	})
	go informer.RunWithContext(ctx)

	for {
		key, stopped := queue.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		object, _, err := store.GetByKey(key)
		if widget, exists := object.(*unstructured.Unstructured); exists {
			err = c.reconcile(ctx, widget.DeepCopy())
		}
		if err != nil {
			slog.Warn("Cannot reconcile yet", "widget", key, "error", err)
			queue.AddRateLimited(key)
		} else {
			queue.Forget(key)
		}
		queue.Done(key)
	}
}
