package harness

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"belay/e2e/harness/chart"
)

// Command prepares helm3, helm4 or kubectl to run in the case's namespace, with none of the user's caches.
func (c *Case) Command(program string, args ...string) *exec.Cmd {
	expanded := []string{"--namespace", c.Namespace}
	for _, arg := range args {
		expanded = append(expanded, c.Expand(arg))
	}
	command := exec.CommandContext(c.T.Context(), program, expanded...)
	command.Env = append(os.Environ(), "KUBECACHEDIR="+c.home, "HELM_CACHE_HOME="+c.home, "HELM_CONFIG_HOME="+c.home, "HELM_DATA_HOME="+c.home)
	return command
}

func (c *Case) output(program string, args []string) string {
	c.T.Helper()
	var log bytes.Buffer
	command := c.Command(program, args...)
	command.Stderr = &log
	output, err := command.Output()
	require.NoError(c.T, err, "%s\n%s", command, &log)
	return string(output)
}

// Helm runs the case's Helm CLI, which must succeed, and returns its standard output.
func (c *Case) Helm(args ...string) string {
	c.T.Helper()
	return c.output(c.HelmCLI, args)
}

// Kubectl runs kubectl, which must succeed, and returns its standard output.
func (c *Case) Kubectl(args ...string) string {
	c.T.Helper()
	return c.output("kubectl", args)
}

// Install installs the case's release with the Helm CLI, and waits for its Deployments.
func (c *Case) Install(ch chart.Chart, args ...string) {
	c.T.Helper()
	// Fetching the OpenAPI document costs more than all the rest.
	c.Helm(append([]string{"install", c.Release, c.Folder(ch), "--disable-openapi-validation"}, args...)...)
	c.Await(c.RolledOut)
}

// RolledOut returns an error unless each Deployment in the namespace has only ready pods of its newest template.
func (c *Case) RolledOut() error {
	deployments, err := c.List("Deployment", "")
	for _, d := range deployments {
		want := strings.TrimPrefix(d.Field("spec.replicas"), "0")
		if d.Field("status.observedGeneration") != d.Field("metadata.generation") ||
			d.Field("status.replicas") != want || d.Field("status.updatedReplicas") != want || d.Field("status.availableReplicas") != want {
			return fmt.Errorf("%s has not rolled out: %s", d.Ref, d.Field("status"))
		}
	}
	return err
}

// Revision is an entry in a release's history.
type Revision struct {
	Number int `json:"version"`
	Info   struct {
		Status string `json:"status"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Version string `json:"version"`
		} `json:"metadata"`
	} `json:"chart"`
}

// String gives the chart's version and the status, such as "1.0.0 superseded".
func (r Revision) String() string { return r.Chart.Metadata.Version + " " + r.Info.Status }

// History reads the release's revisions from Helm's Secrets, oldest first.
func (c *Case) History() []Revision {
	c.T.Helper()
	secrets, err := c.List("Secret", "owner=helm,name="+c.Release)
	require.NoError(c.T, err)
	history := make([]Revision, len(secrets))
	for i, secret := range secrets {
		stored := base64.NewDecoder(base64.StdEncoding, strings.NewReader(secret.Field("data.release")))
		record, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, stored))
		require.NoError(c.T, err)
		require.NoError(c.T, json.NewDecoder(record).Decode(&history[i]))
	}
	slices.SortFunc(history, func(a, b Revision) int { return a.Number - b.Number })
	return history
}

// Deployed returns an error unless the newest revision has that chart version, and it alone is deployed, with none pending.
func (c *Case) Deployed(version string) error {
	c.T.Helper()
	history := c.History()
	current := slices.IndexFunc(history, func(r Revision) bool { return r.Info.Status != "superseded" && r.Info.Status != "failed" })
	if current < 0 || current != len(history)-1 || history[current].String() != version+" deployed" {
		return fmt.Errorf("the release is not deployed at %s: its history is %q", version, history)
	}
	return nil
}
