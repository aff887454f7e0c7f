package helm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"helm.sh/helm/v3/pkg/chartutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCapabilitiesNameEachAPIOnce(t *testing.T) {
	groups := []*metav1.APIGroup{{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "a.test/v1"}, {GroupVersion: "a.test/unlisted"}}}}
	lists := []*metav1.APIResourceList{{GroupVersion: "a.test/v1", APIResources: []metav1.APIResource{{Name: "widgets", Kind: "Widget"}, {Name: "widgets/status", Kind: "Widget"}}}}
	assert.Equal(t, chartutil.VersionSet{"a.test/unlisted", "a.test/v1", "a.test/v1/Widget"}, versionSet(groups, lists))
}
