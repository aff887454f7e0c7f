//go:build e2e

package operate

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
	"belay/internal/testgitea"
)

func TestNoPullRequestShowsASecret(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	gitea := testgitea.Start(t)
	clusters := gitea.Repository(t, "clusters")
	gitea.Commit(t, clusters, "main", map[string]string{"widget.yaml": "version: 1.0.0\n"})
	c.Create("{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {token: '" + gitea.Token + "'}}")
	plant(c, func(http.ResponseWriter, *http.Request) {}, "hops: direct", fmt.Sprintf(
		"environments: [{name: staging}, {name: production, gitops: {provider: gitea, repository: 'http://belay:%s@%s/%s/clusters', file: widget.yaml, key: version, secret: git}}]",
		planted["URL"], gitea.Host, testgitea.User))

	t.Log("One version prints its secrets and crashes, for which a fallback is proposed. The next is proposed for production.")
	shown := map[string]string{}
	for _, run := range [][2]string{{"1.2.0", "rolled-back"}, {"1.3.0", "proposed"}} {
		c.NewRun()
		result := c.Step("rollout", harness.Env{"BELAY_VERSION": run[0], "BELAY_RELEASE": "", "BELAY_SOAK": "0s"})
		require.Equal(t, run[1], result.Fact("operators.0.state"), result.Log)
		shown["rollout "+run[0]] = result.Stdout + result.Log
	}
	assert.Contains(t, shown["rollout 1.2.0"], "[redacted] 1.2.0", "the pod's line has reached the hand-over note")

	get := func(path string) string { return gitea.Call(t, http.MethodGet, clusters+path, "") }
	pulls := gjson.Parse(get("/pulls?state=all&sort=oldest")).Array()
	require.Len(t, pulls, 2)
	for _, pull := range pulls {
		branch := pull.Get("head.ref").String()
		shown["the title, body and name of "+branch] = pull.Raw
		commits := get("/commits?sha=" + branch)
		shown["the commits of "+branch] = commits
		shown["the change on "+branch] = get("/git/commits/" + gjson.Get(commits, "0.sha").String() + ".diff")
	}
	assertNoSecret(t, shown)
	assert.NotContains(t, fmt.Sprint(shown), gitea.Token)
	for _, expected := range []string{"widget 1.2.0 is rolled-back: go through 1.1.0 first", "+# The upgrade of", "Evidence from staging", "+version: 1.3.0"} {
		assert.Contains(t, fmt.Sprint(shown), expected)
	}
}
