package harness

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness/chart"
	"belay/e2e/operator/sample"
)

// Operator is a version of the sample operator, in the group of whichever case uses it.
func Operator(version string, values ...string) chart.Chart {
	return sample.Chart(version, "{group: '${GROUP}', image: {repository: '${IMAGE}'}}").WithValues(values...)
}

// tagged holds the tags that this process has pushed.
var tagged sync.Map

// prepare fills in a chart's placeholders, and makes sure that ${IMAGE} has the chart's app version as a tag.
func (c *Case) prepare(ch chart.Chart) chart.Chart {
	c.T.Helper()
	if _, done := tagged.Load(ch.App()); !done {
		require.NoError(c.T, sample.Tag(c.T.Context(), c.Image, ch.App()))
		tagged.Store(ch.App(), true)
	}
	return ch.Edit(c.Expand)
}

// Folder writes a chart to a new folder, and returns its path.
func (c *Case) Folder(ch chart.Chart) string {
	c.T.Helper()
	folder, err := c.prepare(ch).WriteFolder(c.T.TempDir())
	require.NoError(c.T, err)
	return folder
}

// Push sends charts to the case's own OCI repository, and returns the reference of the last.
func (c *Case) Push(charts ...chart.Chart) (reference string) {
	c.T.Helper()
	for _, ch := range charts {
		var err error
		reference, err = c.prepare(ch).Push(c.T.Context(), c.Registry+"/"+c.Namespace)
		require.NoError(c.T, err)
	}
	return reference
}

// Serve starts an HTTP repository, on loopback, with versions of one chart, and returns the chart's reference.
func (c *Case) Serve(charts ...chart.Chart) string {
	c.T.Helper()
	return c.Repository(charts...).URL + "/" + charts[0].Name
}

// Repository is the server behind Serve, for a test that stops it early.
func (c *Case) Repository(charts ...chart.Chart) *httptest.Server {
	c.T.Helper()
	files := fstest.MapFS{}
	index := fmt.Sprintf("apiVersion: v1\nentries:\n  %s:\n", charts[0].Name)
	for _, ch := range charts {
		archive, err := c.prepare(ch).Archive()
		require.NoError(c.T, err)
		name := ch.Name + "-" + ch.Version + ".tgz"
		files[name] = &fstest.MapFile{Data: archive}
		index += fmt.Sprintf("    - {apiVersion: v2, name: %s, version: %q, appVersion: %q, digest: '%x', urls: [%s]}\n",
			ch.Name, ch.Version, ch.App(), sha256.Sum256(archive), name)
	}
	files["index.yaml"] = &fstest.MapFile{Data: []byte(index)}
	server := httptest.NewServer(http.FileServerFS(files))
	c.T.Cleanup(server.Close)
	return server
}
