package harness

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// recordNamespace is where Belay keeps its records.
const recordNamespace = "belay"

// cleanUp copes with whatever a case has wedged, since a CRD that cannot be listed stalls the whole cluster's garbage collector.
func (c *Case) cleanUp() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	remove := func(kind, namespace string) {
		resource := resourceOf(builtIns[kind].apiVersion, kind)
		for _, item := range c.leftovers(ctx, resource, namespace) {
			if kind == "CustomResourceDefinition" {
				c.freeObjects(ctx, resource, item.Name)
			}
			c.note(c.metadata.Resource(resource).Namespace(namespace).Delete(ctx, item.Name, metav1.DeleteOptions{}))
		}
	}
	// The guards go first, and the operator loses its rights before it can put a finalizer back.
	for _, kind := range []string{
		"ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "ValidatingWebhookConfiguration",
		"ClusterRoleBinding", "ClusterRole", "CustomResourceDefinition", "APIService", "Namespace", "PersistentVolume",
	} {
		remove(kind, "")
	}
	remove("Lease", recordNamespace)
	c.removeRecords(ctx)
}

// removeRecords deletes Belay's records of the case, and their backups, which are named after them.
func (c *Case) removeRecords(ctx context.Context) {
	resource := resourceOf("v1", "Secret")
	records := c.leftovers(ctx, resource, recordNamespace)
	for _, secret := range c.listAll(ctx, resource, recordNamespace) {
		if slices.ContainsFunc(records, func(record metav1.PartialObjectMetadata) bool { return strings.Contains(secret.Name, record.Name) }) {
			c.note(c.metadata.Resource(resource).Namespace(recordNamespace).Delete(ctx, secret.Name, metav1.DeleteOptions{}))
		}
	}
}

func (c *Case) listAll(ctx context.Context, resource schema.GroupVersionResource, namespace string) []metav1.PartialObjectMetadata {
	list, err := c.metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		c.note(err)
		return nil
	}
	return list.Items
}

// leftovers lists the objects that mention the case in their namespace, name, labels or annotations.
func (c *Case) leftovers(ctx context.Context, resource schema.GroupVersionResource, namespace string) []metav1.PartialObjectMetadata {
	return slices.DeleteFunc(c.listAll(ctx, resource, namespace), func(item metav1.PartialObjectMetadata) bool {
		words := slices.Concat([]string{item.Namespace, item.Name}, slices.Collect(maps.Values(item.Labels)), slices.Collect(maps.Values(item.Annotations)))
		return !c.owns(strings.Join(words, " "))
	})
}

// freeObjects frees a CRD's objects from its conversion webhook and from their finalizers.
func (c *Case) freeObjects(ctx context.Context, crds schema.GroupVersionResource, name string) {
	const noWebhook = `{"spec": {"conversion": {"strategy": "None", "webhook": null}}}`
	crd, err := objectOf(c.Client.Resource(crds).Patch(ctx, name, types.MergePatchType, []byte(noWebhook), metav1.PatchOptions{}))
	if err != nil {
		c.note(err)
		return
	}
	resource := customResource(crd)
	for _, item := range c.leftovers(ctx, resource, "") {
		if len(item.Finalizers) > 0 {
			// The API server takes a moment to forget the webhooks.
			c.note(c.Eventually(func() error {
				_, err := c.metadata.Resource(resource).Namespace(item.Namespace).
					Patch(ctx, item.Name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
				if apierrors.IsInternalError(err) {
					return err
				}
				c.note(err)
				return nil
			}))
		}
	}
}

func (c *Case) note(err error) {
	if err != nil && !apierrors.IsNotFound(err) {
		c.T.Logf("cleaning up: %v", err)
	}
}
