package harness

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

type builtIn struct {
	apiVersion    string
	clusterScoped bool
	// volatile objects change without anyone's doing.
	volatile bool
}

// builtIns spare the tests API discovery, which is slow while CRDs come and go. Any other kind is a custom one.
var builtIns = map[string]builtIn{
	"ConfigMap":                        {apiVersion: "v1"},
	"Secret":                           {apiVersion: "v1"},
	"Service":                          {apiVersion: "v1"},
	"ServiceAccount":                   {apiVersion: "v1"},
	"PersistentVolumeClaim":            {apiVersion: "v1"},
	"Pod":                              {apiVersion: "v1", volatile: true},
	"Event":                            {apiVersion: "v1", volatile: true},
	"Namespace":                        {apiVersion: "v1", clusterScoped: true},
	"PersistentVolume":                 {apiVersion: "v1", clusterScoped: true},
	"Deployment":                       {apiVersion: "apps/v1"},
	"StatefulSet":                      {apiVersion: "apps/v1"},
	"Job":                              {apiVersion: "batch/v1"},
	"Lease":                            {apiVersion: "coordination.k8s.io/v1", volatile: true},
	"Role":                             {apiVersion: "rbac.authorization.k8s.io/v1"},
	"RoleBinding":                      {apiVersion: "rbac.authorization.k8s.io/v1"},
	"ClusterRole":                      {apiVersion: "rbac.authorization.k8s.io/v1", clusterScoped: true},
	"ClusterRoleBinding":               {apiVersion: "rbac.authorization.k8s.io/v1", clusterScoped: true},
	"CustomResourceDefinition":         {apiVersion: "apiextensions.k8s.io/v1", clusterScoped: true},
	"APIService":                       {apiVersion: "apiregistration.k8s.io/v1", clusterScoped: true, volatile: true},
	"ValidatingWebhookConfiguration":   {apiVersion: "admissionregistration.k8s.io/v1", clusterScoped: true},
	"ValidatingAdmissionPolicy":        {apiVersion: "admissionregistration.k8s.io/v1", clusterScoped: true},
	"ValidatingAdmissionPolicyBinding": {apiVersion: "admissionregistration.k8s.io/v1", clusterScoped: true},
}

// WidgetCRD refers to the case's CRD of Widgets.
const WidgetCRD = "CustomResourceDefinition/widgets.${GROUP}"

func resourceOf(apiVersion, kind string) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, kind))
	return resource
}

// client reaches a kind in a namespace, by default the case's.
func (c *Case) client(apiVersion, kind, namespace string) dynamic.ResourceInterface {
	resource := c.Client.Resource(resourceOf(apiVersion, kind))
	if builtIns[kind].clusterScoped {
		return resource
	}
	return resource.Namespace(cmp.Or(namespace, c.Namespace))
}

// resolve reads a reference, Kind/name or Kind/namespace/name. A custom kind is in the case's group, at v1
// unless it is written as Kind.version.
func (c *Case) resolve(ref string) (client dynamic.ResourceInterface, name string) {
	kind, name, _ := strings.Cut(c.Expand(ref), "/")
	kind, version, _ := strings.Cut(kind, ".")
	namespace := ""
	if before, after, found := strings.Cut(name, "/"); found {
		namespace, name = before, after
	}
	return c.client(cmp.Or(builtIns[kind].apiVersion, c.Group+"/"+cmp.Or(version, "v1")), kind, namespace), name
}
