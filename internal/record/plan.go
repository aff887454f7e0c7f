package record

import (
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/finding"
	"belay/internal/profile"
	"belay/internal/redact"
	"belay/internal/release"
)

// The attachments that more than one step reads.
const (
	Pinned  Attachment[Pin]  = "pin"
	Planned Attachment[Plan] = "plan"
	// UsedProfile lets a rollback depend on nothing but the record.
	UsedProfile Attachment[profile.Profile] = "profile"
)

// Pin holds what detect fetched, so that no later step downloads anything.
type Pin struct {
	// Target is the chart's archive, or the manifests' YAML.
	Target []byte `json:"target"`
	// Installed is the YAML of the installed version, for plain manifests that have no inventory yet.
	Installed []byte `json:"installed,omitempty"`
	// Findings are about the choice of version, and are part of every plan.
	Findings []finding.Finding `json:"findings,omitempty"`
}

// Plan is exactly what the run will write, and what it would return to.
type Plan struct {
	From Side `json:"from"`
	To   Side `json:"to"`
	// Attempted holds the objects of revisions that failed after From, some of which may be live.
	Attempted []*unstructured.Unstructured `json:"attempted,omitempty"`
	// Replace holds the identities of the objects that may be deleted and made again.
	Replace   []string  `json:"replace,omitempty"`
	Deletions Deletions `json:"deletions,omitempty"`
	// MovedValues maps a value that the target no longer reads to the key that seems to have taken its place.
	MovedValues map[string]string `json:"movedValues,omitempty"`
}

// Deletions holds the objects that a run may delete, each with whether it holds data.
type Deletions map[types.UID]bool

// Conceal masks the plan's Secrets, and those of the user's values that name no object or image.
func (p *Plan) Conceal(secrets *redact.Secrets) {
	objects := slices.Concat(p.From.Everything(), p.To.Everything())
	secrets.AddObjects(objects)
	public := slices.Concat(p.From.CRDNames(), p.To.CRDNames())
	for _, object := range objects {
		public = append(public, object.GetAPIVersion(), object.GetNamespace(), object.GetName())
		public = append(public, release.Images(object)...)
	}
	for _, side := range []*Side{&p.From, &p.To} {
		secrets.AddEveryValue(side.Revision.Values, strings.Join(public, " "))
	}
}

// Side is a release before or after the upgrade.
type Side struct {
	Revision release.Revision `json:"revision"`
	// Objects are the manifest's, without CRDs, each with its namespace.
	Objects []*unstructured.Unstructured `json:"objects"`
	Hooks   []release.Hook               `json:"hooks,omitempty"`
	// CRDs are the live ones on the From side, and the ones to write on the To side.
	CRDs []apiextensionsv1.CustomResourceDefinition `json:"crds,omitempty"`
}

// Everything returns the side's objects and those of its hooks.
func (s *Side) Everything() []*unstructured.Unstructured {
	objects := slices.Clone(s.Objects)
	for _, hook := range s.Hooks {
		objects = append(objects, hook.Object)
	}
	return objects
}

// CRDObjects returns the side's CRDs in the form of its other objects.
func (s *Side) CRDObjects() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for i := range s.CRDs {
		// An API type always converts.
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&s.CRDs[i])
		objects = append(objects, &unstructured.Unstructured{Object: content})
	}
	return objects
}

// CRDNames returns the names of the side's CRDs.
func (s *Side) CRDNames() []string {
	var names []string
	for _, crd := range s.CRDs {
		names = append(names, crd.Name)
	}
	return names
}
