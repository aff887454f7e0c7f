package harness

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Kept returns an error unless each object still has its UID, and each value of its data or its custom spec.
func (c *Case) Kept(objects ...Object) error {
	var losses []error
	for _, was := range objects {
		now, err := c.Find(was.Ref)
		switch {
		case err != nil:
			losses = append(losses, fmt.Errorf("%s: %w", was.Ref, err))
		case now.UID() != was.UID():
			losses = append(losses, fmt.Errorf("%s was deleted and made again", was.Ref))
		case now.Field("metadata.deletionTimestamp") != was.Field("metadata.deletionTimestamp"):
			losses = append(losses, fmt.Errorf("%s is being deleted", was.Ref))
		default:
			losses = append(losses, lostValues(was, now))
		}
	}
	return errors.Join(losses...)
}

func lostValues(was, now Object) error {
	section := "spec"
	if _, known := builtIns[was.Field("kind")]; known {
		section = "data"
	}
	kept := gjson.Get(now.JSON, section).Map()
	for key, value := range gjson.Get(was.JSON, section).Map() {
		if !reflect.DeepEqual(value.Value(), kept[key].Value()) {
			return fmt.Errorf("%s has %s.%s %q, and had %q", was.Ref, section, key, kept[key], value)
		}
	}
	return nil
}

// Reconciles returns an error unless that version of the sample operator runs alone, and serves a new Widget from creation to deletion.
func (c *Case) Reconciles(version string) error {
	crd, err := c.Find(WidgetCRD)
	if err != nil {
		return err
	}
	manifest := fmt.Sprintf("{apiVersion: '${GROUP}/%s', kind: Widget, metadata: {generateName: probe-}, spec: {}}", crd.Field("spec.versions.#(served==true).name"))
	var probe Object
	err = c.Eventually(func() (err error) {
		if probe.Ref == "" {
			if probe, err = c.TryCreate(manifest); err != nil {
				return err
			}
		}
		return errors.Join(c.Has(probe.Ref, "status.operatorVersion", version), c.Has(probe.Ref, ReadyStatus, "True"), c.runsOnly(version))
	})
	if err != nil {
		return fmt.Errorf("operator %s does not reconcile: %w", version, err)
	}
	c.Delete(probe.Ref)
	return c.Eventually(func() error {
		return errors.Join(c.Gone(probe.Ref), c.Gone("Secret/"+probe.Field("metadata.name")+"-key"))
	})
}

// ReadyStatus is the path of the Ready condition's status.
const ReadyStatus = `status.conditions.#(type=="Ready").status`

func (c *Case) runsOnly(version string) error {
	others, err := c.List("Pod", "app.kubernetes.io/name=widget,app.kubernetes.io/version!="+version)
	if len(others) > 0 {
		return fmt.Errorf("%s of another version is still there", others[0].Ref)
	}
	return err
}

// Fingerprint holds the resourceVersion of each of a case's objects, Helm's records included.
type Fingerprint map[string]string

// Fingerprint reads the case's objects, once they have stopped changing.
func (c *Case) Fingerprint() Fingerprint {
	c.T.Helper()
	var last Fingerprint
	c.Await(func() error {
		before := last
		last = c.fingerprint()
		return last.differsFrom(before)
	})
	return last
}

// Unchanged returns an error that names each object that was written, made or deleted since the fingerprint.
func (c *Case) Unchanged(before Fingerprint) error { return c.fingerprint().differsFrom(before) }

func (f Fingerprint) differsFrom(before Fingerprint) error {
	all := maps.Clone(f)
	maps.Copy(all, before)
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return f[key] == before[key] })
	if len(changed) > 0 {
		return fmt.Errorf("written: %s", strings.Join(changed, ", "))
	}
	return nil
}

func (c *Case) fingerprint() Fingerprint {
	c.T.Helper()
	versions := Fingerprint{}
	exists, ownerOf := map[types.UID]bool{}, map[string]types.UID{}
	add := func(resource schema.GroupVersionResource, namespace string) error {
		list, err := c.metadata.Resource(resource).Namespace(namespace).List(c.T.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			if c.owns(item.Namespace) || item.Namespace == "" && c.owns(item.Name) {
				key := resource.Resource + "/" + item.Namespace + "/" + item.Name
				versions[key], exists[item.UID] = item.ResourceVersion, true
				if owners := item.OwnerReferences; len(owners) == 1 && c.owns(owners[0].APIVersion) {
					ownerOf[key] = owners[0].UID
				}
			}
		}
		return nil
	}
	for kind, known := range builtIns {
		namespace := c.Namespace
		if known.clusterScoped {
			namespace = ""
		}
		if !known.volatile {
			require.NoError(c.T, add(resourceOf(known.apiVersion, kind), namespace))
		}
	}
	for key := range maps.Clone(versions) {
		if name, isCRD := strings.CutPrefix(key, "customresourcedefinitions//"); isCRD {
			// Objects that cannot be listed are a state like any other.
			if err := add(customResource(c.Get("CustomResourceDefinition/"+name)), ""); err != nil {
				versions[name] = "unlistable"
			}
		}
	}
	// What a deleted canary owned goes whenever the garbage collector gets to it.
	maps.DeleteFunc(versions, func(key, _ string) bool { return ownerOf[key] != "" && !exists[ownerOf[key]] })
	return versions
}

func (c *Case) owns(name string) bool { return strings.Contains(name, c.Namespace) }

func customResource(crd Object) schema.GroupVersionResource {
	return schema.GroupVersionResource{
		Group:    crd.Field("spec.group"),
		Version:  crd.Field("spec.versions.#(storage==true).name"),
		Resource: crd.Field("spec.names.plural"),
	}
}

// AssertKept fails the test if Kept finds a loss.
func (c *Case) AssertKept(objects ...Object) {
	c.T.Helper()
	assert.NoError(c.T, c.Kept(objects...))
}

// AssertDeployed fails the test unless that chart version is deployed.
func (c *Case) AssertDeployed(version string) {
	c.T.Helper()
	assert.NoError(c.T, c.Deployed(version))
}

// AssertReconciles fails the test unless that version of the sample operator works.
func (c *Case) AssertReconciles(version string) {
	c.T.Helper()
	assert.NoError(c.T, c.Reconciles(version))
}
