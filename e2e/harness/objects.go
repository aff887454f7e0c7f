package harness

import (
	"errors"
	"fmt"
	"path"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// fieldManager makes the tests' writes, unless they name another.
const fieldManager = "user"

// Object is an object as it was read at one time.
type Object struct {
	// Ref is Kind/name or Kind/namespace/name; a custom kind may be Kind.version.
	Ref  string
	JSON string
}

// Field returns the value at a gjson path as text, empty if there is none.
func (o Object) Field(path string) string { return gjson.Get(o.JSON, path).String() }

// UID returns the object's UID.
func (o Object) UID() string { return o.Field("metadata.uid") }

// As returns the same reading, to be compared with what another reference now finds.
func (o Object) As(ref string) Object { return Object{Ref: ref, JSON: o.JSON} }

func objectOf(u *unstructured.Unstructured, err error) (Object, error) {
	if err != nil {
		return Object{}, err
	}
	kind := u.GetKind()
	if _, known := builtIns[kind]; !known {
		kind += "." + u.GroupVersionKind().Version
	}
	text, err := u.MarshalJSON()
	return Object{Ref: path.Join(kind, u.GetNamespace(), u.GetName()), JSON: string(text)}, err
}

// Find reads an object.
func (c *Case) Find(ref string) (Object, error) {
	client, name := c.resolve(ref)
	return objectOf(client.Get(c.T.Context(), name, metav1.GetOptions{}))
}

// Get reads an object, and waits for it if need be.
func (c *Case) Get(ref string) Object {
	c.T.Helper()
	return c.insist(func() (Object, error) { return c.Find(ref) })
}

// List reads all objects of a kind in the case's namespace that match a label selector.
func (c *Case) List(kind, selector string) ([]Object, error) {
	client, _ := c.resolve(kind)
	list, err := client.List(c.T.Context(), metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	objects := make([]Object, len(list.Items))
	for i := range list.Items {
		if objects[i], err = objectOf(&list.Items[i], nil); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Create makes an object, by default in the case's namespace. It waits for a new CRD or webhook to answer.
func (c *Case) Create(manifest string) Object {
	c.T.Helper()
	return c.insist(func() (Object, error) { return c.TryCreate(manifest) })
}

// TryCreate makes one attempt. Pass metav1.DryRunAll for a dry run.
func (c *Case) TryCreate(manifest string, dryRun ...string) (Object, error) {
	client, u := c.parse(manifest)
	return objectOf(client.Create(c.T.Context(), u, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun}))
}

// Apply is a forced server-side apply.
func (c *Case) Apply(manager, manifest string) Object {
	c.T.Helper()
	return c.insist(func() (Object, error) { return c.TryApply(manager, manifest) })
}

// TryApply makes one attempt. Pass metav1.DryRunAll for a dry run.
func (c *Case) TryApply(manager, manifest string, dryRun ...string) (Object, error) {
	client, u := c.parse(manifest)
	return objectOf(client.Apply(c.T.Context(), u.GetName(), u, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: dryRun}))
}

// Patch sends YAML as a merge patch, or as a JSON patch if it is a list.
func (c *Case) Patch(ref, patch string, subresource ...string) Object {
	c.T.Helper()
	body, err := yaml.YAMLToJSON([]byte(c.Expand(patch)))
	require.NoError(c.T, err)
	patchType := types.MergePatchType
	if body[0] == '[' {
		patchType = types.JSONPatchType
	}
	client, name := c.resolve(ref)
	return c.insist(func() (Object, error) {
		return objectOf(client.Patch(c.T.Context(), name, patchType, body, metav1.PatchOptions{FieldManager: fieldManager}, subresource...))
	})
}

// Delete asks for an object's deletion, and does not wait for it.
func (c *Case) Delete(ref string) {
	c.T.Helper()
	client, name := c.resolve(ref)
	require.NoError(c.T, client.Delete(c.T.Context(), name, metav1.DeleteOptions{}))
}

func (c *Case) parse(manifest string) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	c.T.Helper()
	u := &unstructured.Unstructured{}
	require.NoError(c.T, yaml.Unmarshal([]byte(c.Expand(manifest)), u), manifest)
	return c.client(u.GetAPIVersion(), u.GetKind(), u.GetNamespace()), u
}

// insist repeats a request while the error is one that a cluster gives when it is catching up.
func (c *Case) insist(request func() (Object, error)) Object {
	c.T.Helper()
	var object Object
	var err error
	c.Await(func() error {
		object, err = request()
		if apierrors.IsNotFound(err) || apierrors.IsInternalError(err) || apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) {
			return err
		}
		return nil
	})
	require.NoError(c.T, err)
	return object
}

// Has returns an error unless the object has that value at that gjson path.
func (c *Case) Has(ref, path, want string) error {
	object, err := c.Find(ref)
	if err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	if got := object.Field(path); got != c.Expand(want) {
		return fmt.Errorf("%s has %s %q, not %q", ref, path, got, want)
	}
	return nil
}

// Gone returns an error unless the object does not exist.
func (c *Case) Gone(ref string) error {
	_, err := c.Find(ref)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(fmt.Errorf("%s is still there", ref), err)
}
