package verify

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/kube"
)

func TestAWholeOverheardListStandsInForTheCensusOwn(t *testing.T) {
	s := newScene(t)
	s.widget("well", 1)
	s.widget("broken", 50)
	own := s.survey().Census
	require.Equal(t, 1, own.Unhealthy)
	widgets, err := s.widgets.List(t.Context(), kube.Selection{})
	require.NoError(t, err)
	s.widget("later", 50)

	overhear := func(version string, outcome error) Census {
		s.subject.Overheard = NewOverheard()
		resource := schema.GroupVersionResource{Group: s.group, Version: version, Resource: "widgets"}
		require.Equal(t, outcome, s.subject.Overheard.Listen(resource, func(see func(*unstructured.Unstructured)) error {
			for _, widget := range widgets {
				see(widget)
			}
			return outcome
		}))
		s.subject.Overheard.Close()
		return s.survey().Census
	}
	assert.Equal(t, own, overhear("v1", nil))
	assert.Equal(t, 2, overhear("v1", errors.New("cut short")).Unhealthy)
	assert.Equal(t, 2, overhear("v2", nil).Unhealthy)
}
