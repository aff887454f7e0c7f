package release

import (
	"crypto/sha256"
	"encoding/hex"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
)

// The marks that say which release an object belongs to, and that it must outlive it.
const (
	ManagedByLabel          = "app.kubernetes.io/managed-by"
	HelmNameAnnotation      = "meta.helm.sh/release-name"
	HelmNamespaceAnnotation = "meta.helm.sh/release-namespace"
	InventoryAnnotation     = "belay/release"
	PolicyAnnotation        = "helm.sh/resource-policy"
	PolicyKeep              = "keep"
)

// ID names a release.
type ID struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Manifests is true for a release of plain manifests, which Belay keeps in an inventory of its own.
	Manifests bool `json:"manifests,omitempty"`
}

// Validate refuses a missing or impossible name.
func (id ID) Validate() error {
	if id.Name == "" || id.Namespace == "" {
		return fault.BadInput("name the release and its namespace, in BELAY_RELEASE and BELAY_NAMESPACE or in the profile")
	}
	if err := profile.ValidateNames(id.Name, id.Namespace); err != nil {
		return fault.BadInput("%w", err)
	}
	return nil
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Key is a short text, safe in names and labels, that stands for the release.
func (id ID) Key() string {
	sum := sha256.Sum256([]byte(id.String()))
	return hex.EncodeToString(sum[:8])
}

// FieldManager is the manager of writes to the release's objects.
func (id ID) FieldManager() string {
	if id.Manifests {
		return kube.FieldManager
	}
	return "helm"
}

// Claim marks an object as the release's own.
func (id ID) Claim(object metav1.Object) {
	if id.Manifests {
		Annotate(object, InventoryAnnotation, id.String())
		return
	}
	Annotate(object, HelmNameAnnotation, id.Name)
	Annotate(object, HelmNamespaceAnnotation, id.Namespace)
	object.SetLabels(with(object.GetLabels(), ManagedByLabel, "Helm"))
}

// Owner returns the release that has claimed an object, as namespace/name, or nothing.
func Owner(object metav1.Object) string {
	annotations := object.GetAnnotations()
	if name := annotations[HelmNameAnnotation]; name != "" {
		return ID{Name: name, Namespace: annotations[HelmNamespaceAnnotation]}.String()
	}
	return annotations[InventoryAnnotation]
}

// Foreign reports whether another release has claimed the object.
func (id ID) Foreign(object metav1.Object) bool {
	owner := Owner(object)
	return owner != "" && owner != id.String()
}

// Annotate sets one annotation.
func Annotate(object metav1.Object, key, value string) {
	object.SetAnnotations(with(object.GetAnnotations(), key, value))
}

func with(pairs map[string]string, key, value string) map[string]string {
	if pairs == nil {
		pairs = map[string]string{}
	}
	pairs[key] = value
	return pairs
}
