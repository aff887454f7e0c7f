package engines

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"belay/e2e/harness"
)

// argoServer is the way to Argo's server through the API server, which works from outside any cluster.
const argoServer = "/api/v1/namespaces/argo/services/https:argo-server:2746/proxy"

type submission struct {
	ResourceKind  string        `json:"resourceKind"`
	ResourceName  string        `json:"resourceName"`
	SubmitOptions submitOptions `json:"submitOptions"`
}

type submitOptions struct {
	Parameters []string `json:"parameters"`
}

// Submit starts a WorkflowTemplate as the form in Argo's UI does: through the server's submit endpoint, with a login cookie.
func Submit(c *harness.Case, pipeline string, params Params) *Run {
	t := c.T
	t.Helper()
	body, err := json.Marshal(submission{"WorkflowTemplate", pipeline, submitOptions{params.pairs()}})
	require.NoError(t, err)
	url := c.Config.Host + argoServer + "/api/v1/workflows/" + Namespace + "/submit"
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.AddCookie(&http.Cookie{Name: "authorization", Value: "Bearer " + strings.TrimSpace(command(c, "kubectl", "create", "token", "belay"))})

	client, err := rest.HTTPClientFor(c.Config)
	require.NoError(t, err)
	response, err := client.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	created, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", created)
	return Adopt(c, Argo, string(created))
}
