//go:build e2e

package rollout

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/engines"
	"belay/internal/testgitea"
)

const helmRelease = `# Production. Ask before you edit.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app}
spec:
  chart:
    spec:
      chart: app
      version: "%s"   # pinned
`

func TestAProductionThatFluxOwnsGetsAPullRequest(t *testing.T) {
	w := alone(t)
	gitea := testgitea.Start(t)
	repository := gitea.Repository(t, "clusters")
	gitea.Commit(t, repository, "main", map[string]string{"app.yaml": fmt.Sprintf(helmRelease, "1.0.0")})
	pulls := func() []gjson.Result {
		return gjson.Parse(gitea.Call(t, http.MethodGet, repository+"/pulls?state=open", "")).Array()
	}
	w.installBoth(light("app", "1.0.0"))
	w.production.Patch("ConfigMap/app", "{metadata: {labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: flux}}}")
	w.Push(light("app", "1.1.0"), light("app", "1.2.0"))
	gitops := fmt.Sprintf("gitops: {provider: gitea, repository: '%s/%s/clusters', file: app.yaml, secret: git}", gitea.URL, testgitea.User)
	app := w.describe("app", w.environments("app", gitops))

	t.Log("A hand-over that fails rolls nothing back.")
	w.put("Secret", "git", "token", "not-the-token")
	w.tick(app, "failed")
	w.assertVersions("app", []string{"1.0.0", "1.1.0", "1.2.0"}, untouched)

	t.Log("The first hop is proposed, once.")
	w.put("Secret", "git", "token", gitea.Token)
	w.tick(app, "proposed")
	assert.NotContains(t, w.tick(app, "proposed").log, gitea.Token)
	require.Len(t, pulls(), 1)
	pull := pulls()[0]
	assert.Equal(t, fmt.Sprintf(helmRelease, "1.1.0"), gitea.Call(t, http.MethodGet, repository+"/raw/app.yaml?ref="+pull.Get("head.ref").String(), ""))
	for _, evidence := range []string{w.staging.stages()[0].Get("target.digest").String(), "service-verified", "own objects is routine"} {
		assert.Contains(t, pull.Get("body").String(), evidence)
	}
	assert.Equal(t, untouched, w.production.versions("app"))

	t.Log("The second waits until production runs the first.")
	gitea.Commit(t, repository, "main", map[string]string{"app.yaml": fmt.Sprintf(helmRelease, "1.1.0")})
	gitea.Call(t, http.MethodPatch, repository+"/pulls/"+pull.Get("number").String(), `{"state": "closed"}`)
	assert.Contains(t, w.tick(app, "held").log, "the cluster still runs 1.0.0")

	t.Log("Without access to the cluster, Git alone says where it stands.")
	w.describe("app", fmt.Sprintf("environments: [{name: staging}, {name: production, %s}]", gitops))
	w.tick(app, "proposed")
	require.Len(t, pulls(), 1)
	assert.Contains(t, pulls()[0].Get("title").String(), "1.2.0")
	assert.Contains(t, pulls()[0].Get("body").String(), "have not been checked")

	t.Log("Once its version is undone in staging, the next rollout closes it, though it goes no further than staging.")
	open := repository + "/pulls/" + pulls()[0].Get("number").String()
	w.undo("app")
	w.start(engines.Params{"operator": app, "trigger": "schedule", "until": "staging"}).expect("held")
	assert.Empty(t, pulls())
	assert.Contains(t, gjson.Get(gitea.Call(t, http.MethodGet, open, ""), "body").String(), "1.2.0 was undone in staging")
}
