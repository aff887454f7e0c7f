package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/profile"
	"belay/internal/settings"
)

func TestAnEventOnlySelectsAmongProfiles(t *testing.T) {
	event := settings.Sequence{Trigger: settings.ByEvent, Repository: "Makers/Widget"}
	for text, selected := range map[string]bool{
		"{chart: 'oci://registry.example/widget', releases: {github: makers/widget}}":               true,
		"{chart: 'oci://registry.example/widget', releases: {github: makers/widget}, manual: true}": false,
		"{chart: 'oci://registry.example/widget', releases: {github: makers/widgets}}":              false,
		"{chart: 'oci://registry.example/makers/widget'}":                                           false,
		"{manifests: 'https://github.com/makers/widget/releases/download/{version}/all.yaml'}":      true,
		"{manifests: 'https://github.com/makers/widget.git//config?ref={version}'}":                 true,
	} {
		p, err := profile.Parse([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, selected, passedOver(event, p) == "", text)
	}
}
