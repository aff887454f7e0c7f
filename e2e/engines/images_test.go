//go:build e2e

package engines

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
)

func TestALaterStepsMissingImageLeavesTheOperatorUntouched(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, engine Engine) {
		o := install(t, harness.Operator("1.1.0"))
		before := o.Fingerprint()
		kinds := []string{"workflowtemplate", "workflowtemplate"}
		if engine.Name == Tekton.Name {
			kinds = []string{"task", "pipeline"}
		}
		copyWithoutPromote(o.Case, kinds[0], "stage")
		pipeline := copyWithoutPromote(o.Case, kinds[1], "upgrade")

		run := Start(o.Case, engine, pipeline, o.upgrade.With(Params{"timeout": "20s"}))
		if engine.Name == Tekton.Name {
			require.False(t, run.Wait().Succeeded)
		} else {
			// Argo waits for the image until the stage's deadline.
			require.Eventually(t, func() bool { return strings.Contains(run.Log(), "waiting for this pod's container main") }, runPatience, time.Second)
		}
		assert.NoError(t, o.Unchanged(before))
	})
}

// copyWithoutPromote copies belay-NAME for this test, with an image for promote that does not exist.
func copyWithoutPromote(c *harness.Case, kind, name string) string {
	original := command(c, "kubectl", "get", kind+"/belay-"+name, "--output=json")
	text := gjson.Get(original, `{apiVersion,kind,spec,"metadata":{metadata.name,metadata.annotations}}`).Raw
	text = strings.NewReplacer(`"belay-stage"`, `"`+c.Namespace+`-stage"`, `"belay-upgrade"`, `"`+c.Namespace+`-upgrade"`).Replace(text)
	text = regexp.MustCompile(`/promote[:@][^"]*"`).ReplaceAllString(text, `/missing:1"`)
	command(c, "kubectl", "create", "--filename", c.File(name+".json", text))
	c.T.Cleanup(func() { remove(c.T, kind+"/"+c.Namespace+"-"+name) })
	return c.Namespace + "-" + name
}
